"""How rows are shown: a page at a time, with money in dollars and moments in ISO 8601."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import Select
from sqlalchemy.orm import Session

from gridburst.common.units import dollars

Source = TypeVar("Source")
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


@dataclass(frozen=True, slots=True)
class Window:
    """The part of a list that was asked for."""

    limit: int = 100
    offset: int = 0

    def of_query(
        self, session: Session, query: Select[Any], view: Callable[[Any], Item]
    ) -> Page[Item]:
        rows = session.scalars(query.limit(self.limit + 1).offset(self.offset)).all()
        return self.page(rows, view)

    def of_list(self, items: Sequence[Source], view: Callable[[Source], Item]) -> Page[Item]:
        return self.page(items[self.offset : self.offset + self.limit + 1], view)

    def page(self, rows: Sequence[Source], view: Callable[[Source], Item]) -> Page[Item]:
        """Make a page of the rows from `offset` on. One row past `limit` shows that more follow."""
        more = len(rows) > self.limit
        return Page(
            items=[view(row) for row in rows[: self.limit]],
            next_offset=self.offset + self.limit if more else None,
        )
