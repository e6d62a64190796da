"""The one shape in which every list is answered."""

from collections.abc import Sequence
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, Field

_Item = TypeVar("_Item")


class Page(BaseModel, Generic[_Item]):
    items: list[_Item]
    total: int = Field(description="How many there are on all pages together.")
    limit: int
    offset: int

    @classmethod
    def cut(cls, everything: Sequence[_Item], *, limit: int, offset: int) -> Self:
        items = list(everything[offset : offset + limit])
        return cls(items=items, total=len(everything), limit=limit, offset=offset)

    @classmethod
    def model_parametrized_name(cls, params: tuple[type[Any], ...]) -> str:
        """OpenAPI allows no brackets in the name of a schema."""
        return f"{params[0].__name__}Page"
