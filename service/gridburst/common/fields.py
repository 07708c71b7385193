"""The types that settings are made of."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from gridburst.common.units import DAY, Seconds, parse_duration


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


Duration = Annotated[Seconds, BeforeValidator(_seconds), Field(ge=0, le=366 * DAY)]
PositiveDuration = Annotated[Duration, Field(gt=0)]
Dollars = Annotated[Decimal, Field(ge=0, le=10**9)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=64)]
UserOrGroup = Annotated[str, Field(pattern=r"^@?[\w.$-]+$")]
Address = Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")]
Mailbox = Annotated[str, Field(pattern=r"^[\w.+'=-]+@[\w.-]+$")]
WebAddress = Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
