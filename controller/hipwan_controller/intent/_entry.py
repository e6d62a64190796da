"""What the mappings of a network file have in common."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, model_validator


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    misplaced_keys: ClassVar[Mapping[str, str]] = {}
    """What to say of keys that belong elsewhere in the file."""
    never_blank: ClassVar[Collection[str]] = ()
    """The keys for which "null" may be meant as a value, and so is left to their own validator."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: object) -> object:
        if isinstance(given, dict):
            fields = cls.model_fields.keys() - set(cls.never_blank)
            return {key: value for key, value in given.items() if value is not None or key not in fields}
        return {} if given is None else given
