"""The bodies and queries of the REST interface."""

import re
from datetime import datetime, timedelta
from ipaddress import IPv6Address
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_LONGEST_LIFETIME = timedelta(days=365)


def parse_lifetime(text: object) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,8})([smhd])", text) if isinstance(text, str) else None
    if not match:
        raise ValueError("write a number and one of s, m, h or d, as in 30d")
    lifetime = timedelta(**{_UNITS[match[2]]: int(match[1])})
    if not timedelta(0) < lifetime <= _LONGEST_LIFETIME:
        raise ValueError(f"choose from 1s to {_LONGEST_LIFETIME.days}d")
    return lifetime


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)


class _Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Output(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class ApplyQuery(_Input):
    filename: Annotated[str, AfterValidator(_printable)] = Field(
        default="intent", max_length=4096, description="What errors and the history call the file."
    )


class Applied(_Output):
    revision: int
    changed: bool
    warnings: list[str] = Field(description="What the intent asks for and no topology can give.")


class Revoked(_Output):
    hit: IPv6Address | None = Field(description="The identity that this call barred. Null if not enrolled.")
    voided_tokens: int = Field(description="How many tokens could still have been spent.")
    warnings: list[str] = Field(description="The held switches that keep their tunnel to it.")


class Drain(_Output):
    drained: bool
    changed: bool


class Released(_Output):
    released: list[str] = Field(description="The switches that were held until this call.")


class AclQuery(_Input):
    network: str | None = Field(default=None, description="The default is every network.")


class TokenOrder(_Input):
    expires: Annotated[timedelta, PlainValidator(parse_lifetime, json_schema_input_type=str)] = Field(
        default_factory=lambda: timedelta(days=30),
        description="A number and s, m, h or d. The default is 30d.",
    )


class IssuedToken(_Output):
    token: str
    expires_at: datetime
    already_enrolled: bool = Field(description="If so, the token is good only for the same identity.")


class Replacement(Revoked):
    token: str = Field(description="For the new hardware.")
    expires_at: datetime
    warnings: list[str] = Field(description="Those of revoking, and firewall rules that name the old HIT.")


class FileProblem(_Output):
    filename: str
    line: int
    message: str
    path: list[str | int] = Field(description="The keys and list positions that lead to the fault.")
    relative_path: list[str | int] | None = Field(
        default=None, description="After an edit of one part, the path from there. Null if it lies elsewhere."
    )


class ProblemDetails(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    problems: list[FileProblem] | None = Field(default=None, description="Only for a refused network file.")
