"""Time slots are numbered from the Unix epoch. Only the mechanism ever sees the numbers."""

from dataclasses import dataclass
from typing import Self

from gridburst.common.settings import Market
from gridburst.common.units import Moment, round_up
from gridburst.site import Site


@dataclass(frozen=True, slots=True)
class Timetable:
    market: Market
    now: Moment

    @classmethod
    def of(cls, site: Site) -> Self:
        return cls(site.settings.market, site.clock.now())

    @property
    def current(self) -> int:
        return self.now // self.market.slot

    @property
    def future(self) -> range:
        return range(self.current + 1, self.current + 1 + self.market.horizon // self.market.slot)

    @property
    def next_round(self) -> Moment:
        return round_up(self.now + 1, self.market.interval)

    @property
    def forward_start(self) -> Moment:
        """The earliest moment that the next forward round can sell."""
        return round_up(self.next_round + 1, self.market.slot)

    @property
    def horizon_end(self) -> Moment:
        return self.start(self.future.stop)

    def start(self, slot: int) -> Moment:
        return slot * self.market.slot

    def within(self, start: Moment, end: Moment) -> range:
        return range(-(-start // self.market.slot), end // self.market.slot)

    def touching(self, start: Moment, end: Moment) -> range:
        return range(start // self.market.slot, -(-end // self.market.slot))
