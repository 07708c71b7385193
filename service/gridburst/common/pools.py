"""A pool's settings, and the resources that Gridburst gives its hosts."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    field_validator,
    model_validator,
)

from gridburst.common.billing import Meter
from gridburst.common.calendars import is_during
from gridburst.common.fields import (
    Name,
    PositiveDuration,
    Section,
)
from gridburst.common.units import (
    DAY,
    HOUR,
    Moment,
    Seconds,
    micros,
    parse_duration,
)

LOCAL_ONLY = "local_only"
"""True for the cluster and false on every node, so `-l local_only` keeps a job at home."""
UNFUNDED = "gridburst_unfunded"
"""The same, for Gridburst to add to a waiting job that must not take a funded job's node."""
ORDINARY = "gridburst_ordinary"
"""The same, but false only in pools with scarce resources, and for a job that asks for none."""
CLOUD = "cloud"
"""True everywhere. Under `[opt_in]`, `-l cloud` lets a job have a node."""


def _billing_seconds(value: Any) -> Seconds:
    named = {"per-second": 1, "hourly": HOUR}
    try:
        return named.get(str(value).lower()) or parse_duration(str(value))
    except ValueError:
        raise ValueError('write "per-second", "hourly" or a duration such as "40s"') from None


def _resource_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _with_a_fixed_price(instance_type: str) -> str:
    if instance_type[:1] == "t" and instance_type[1:2].isdigit():
        raise ValueError("T types can bill CPU credits beyond any cap; choose a C, M or R type")
    return instance_type


def _architecture(instance_type: str) -> str:
    return "lx-arm64" if re.match(r"a1\.|[a-z]+\d+g", instance_type) else "lx-amd64"


ResourceValue = Annotated[str, BeforeValidator(_resource_text), Field(pattern=r"^[\w.:+-]+$")]
InstanceType = Annotated[str, AfterValidator(_with_a_fixed_price)]


class Warm(Section):
    """Nodes that are kept running for part of each week."""

    nodes: int = Field(gt=0)
    during: str = "mon-sun"

    @field_validator("during")
    @classmethod
    def _is_a_week(cls, during: str) -> str:
        day, hour = "(mon|tue|wed|thu|fri|sat|sun)", r"([01]?\d|2[0-4])(:[0-5]\d)?"
        days, hours = f"{day}(-{day})?(,{day}(-{day})?)*", f"{hour}-{hour}(,{hour}-{hour})*"
        entries = during.lower().split() or [""]
        if not all(re.fullmatch(f"{days}|({days}=)?{hours}", each) for each in entries):
            raise ValueError("write days, hours or both, as in mon-fri=8-18")
        return during


class Pool(Section):
    """A kind of node that may be bought."""

    name: Name
    instance_type: InstanceType
    fallback_types: tuple[InstanceType, ...] = Field(default=(), max_length=8)
    slots: int = Field(default=0, gt=0)  # zero until `cloud.instance_types` has looked it up
    memory: ByteSize | None = None
    gpus: int | None = Field(default=None, ge=0)
    resources: dict[Name, ResourceValue] = Field(default_factory=dict)
    only_for: tuple[Name, ...] | None = None  # see `cluster.host_types`
    # Where these are left out, the site's apply.
    queues: tuple[Name, ...] = ()
    image: str = ""
    subnets: tuple[str, ...] = ()
    security_groups: tuple[str, ...] = ()
    root_volume: ByteSize | None = Field(default=None, le=16 * 2**40)
    warm: tuple[Warm, ...] = ()
    # Zero cannot be written. It stands for a price that is yet to be looked up.
    price_per_hour: Decimal = Field(default=Decimal(0), gt=0, le=10_000, decimal_places=6)
    licence_price: Decimal | None = Field(default=None, ge=0, le=10_000, decimal_places=6)
    billing: Annotated[Seconds, BeforeValidator(_billing_seconds), Field(gt=0, le=DAY)] = 1
    max_nodes: int = Field(default=100, ge=0)
    spot: bool = False
    spot_lifetime: PositiveDuration = 200 * HOUR  # the mean time to an interruption

    @field_validator("resources")
    @classmethod
    def _are_not_ours_to_set(cls, resources: dict[str, str]) -> dict[str, str]:
        if ours := sorted(resources.keys() & {"slots", LOCAL_ONLY, UNFUNDED, ORDINARY}):
            raise ValueError(f"Gridburst sets {ours[0]} itself; leave it out")
        return resources

    @model_validator(mode="after")
    def _types_share_an_image(self) -> Self:
        if other := [each for each in self.fallback_types if _architecture(each) != self.arch]:
            raise ValueError(f"{other[0]} has another architecture than {self.instance_type}")
        return self

    @property
    def instance_types(self) -> tuple[str, ...]:
        return self.instance_type, *self.fallback_types

    @property
    def arch(self) -> str:
        """The `arch` that its nodes report to Grid Engine."""
        return _architecture(self.instance_type)

    def warm_nodes(self, moment: datetime) -> int:
        return max((each.nodes for each in self.warm if is_during(each.during, moment)), default=0)

    def meter(self, started_at: Moment) -> Meter:
        return Meter(micros(self.price_per_hour), self.billing, started_at)
