"""The one shape in which every list is answered."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

_Item = TypeVar("_Item")


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except OverflowError as error:
        raise ValueError("that time is out of range") from error


Moment = Annotated[datetime, AfterValidator(_in_utc)]
"""A time by which a list is filtered. Without a zone, it is UTC."""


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
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        """OpenAPI allows no brackets in the name of a schema."""
        return f"{params[0].__name__}Page"


def page_of_rows(
    shape: type[Page[_Item]], session: Session, query: Select[Any], *, limit: int, offset: int
) -> Page[_Item]:
    """The items of `shape` are filled from the attributes of the rows."""
    total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery()))
    rows = session.scalars(query.limit(limit).offset(offset)).all()
    page = {"items": rows, "total": total, "limit": limit, "offset": offset}
    return shape.model_validate(page, from_attributes=True)
