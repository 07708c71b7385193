"""What the API, the CLI and the dashboard show: money in dollars, moments in ISO 8601."""

from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gridburst.common.units import dollars

Money = Annotated[
    str,
    BeforeValidator(lambda value: dollars(value) if isinstance(value, int) else value),
    Field(description="US dollars, as an exact decimal", examples=["12.50"]),
]
Item = TypeVar("Item")


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True, frozen=True)


class Page(View, Generic[Item]):
    items: list[Item]
    next_offset: int | None = None
