"""How a client asks for one page of a list. A route answers with `Page[Item]`."""

from pydantic import BaseModel, ConfigDict, Field

from hipwan_controller.service import Page

__all__ = ["Page", "PageQuery"]


class PageQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=100, ge=1, le=1000, description="The most items to answer with.")
    offset: int = Field(default=0, ge=0, le=2**31 - 1, description="How many items to skip.")
