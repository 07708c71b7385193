"""The market's time slots, and the checks that fit an order's items to them.

Slots are numbered from the Unix epoch. Only the auction ever sees the numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from gridburst.common.errors import Invalid
from gridburst.common.pools import Pool
from gridburst.common.settings import Market
from gridburst.common.units import Moment, Seconds, duration, round_up, utc
from gridburst.market.cloud import tradable
from gridburst.market.tables import LOCAL, Lot, Venue
from gridburst.site import Site

MOST_CHOICES = 500
"""Of one order's time slots. The work of a round beyond its time limit grows with them."""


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
    def spot_end(self) -> Moment:
        """When the current slot is too nearly over to be delivered."""
        return self.start(self.current + 1) - self.market.grace

    @property
    def horizon_end(self) -> Moment:
        return self.start(self.future.stop)

    def start(self, slot: int) -> Moment:
        return slot * self.market.slot

    def within(self, start: Moment, end: Moment) -> range:
        return range(-(-start // self.market.slot), end // self.market.slot)

    def touching(self, start: Moment, end: Moment) -> range:
        return range(start // self.market.slot, -(-end // self.market.slot))


class ItemRequest(NamedTuple):
    """A `Lot` as a person gives it."""

    slots: int
    start: Moment | None = None  # None for now
    end: Moment | None = None  # None for the end of its first time slot
    service: str = LOCAL
    length: Seconds | None = None  # None for the whole window
    contiguous: bool = False


def as_lots(
    requests: Sequence[ItemRequest], timetable: Timetable, pools: Sequence[Pool]
) -> list[Lot]:
    """Check a bid's items. A refusal says which of several it means."""
    lots = []
    for number, request in enumerate(requests, 1):
        try:
            lots.append(as_lot(request, timetable, pools))
        except Invalid as error:
            raise Invalid(f"Item {number}: {error}" if requests[1:] else str(error)) from error
    return lots


def as_lot(request: ItemRequest, timetable: Timetable, pools: Sequence[Pool]) -> Lot:
    """Check an item and fill in its defaults. A pool's slots are rounded up to whole nodes."""
    units = {LOCAL: 1} | {name: pool.slots for name, pool in tradable(pools).items()}
    if request.service not in units:
        raise Invalid(f"There is no service {request.service}. Choose from {', '.join(units)}.")
    slot, opened = timetable.market.slot, timetable.start(timetable.current)
    start = (
        opened
        if request.start is None or opened <= request.start <= timetable.now
        else request.start
    )
    end = start + slot if request.end is None else request.end
    if start < opened or end > timetable.horizon_end:
        raise Invalid(f"Choose times from now until {_iso(timetable.horizon_end)}.")
    if end <= start:
        raise Invalid("The end must come after the start.")
    for moment in (start, end):
        if moment % slot:
            raise Invalid(
                f"Time is sold in slots of {duration(slot)}, and none starts at {_iso(moment)}. "
                f"The next starts at {_iso(round_up(moment, slot))}."
            )
    length = end - start if request.length is None else request.length
    if length % slot or not 0 < length <= end - start:
        raise Invalid(f"The length must be a multiple of {duration(slot)} that fits its window.")
    slots = round_up(request.slots, units[request.service])
    return Lot(request.service, slots, start, end, length, request.contiguous)


def venue_of(lots: Sequence[Lot], timetable: Timetable) -> tuple[Venue, Moment]:
    """Return the market that a bid for these goes to, and when it can no longer be filled."""
    market = timetable.market
    if all(lot.end == timetable.start(timetable.current + 1) for lot in lots):
        return Venue.SPOT, last_call(lots[0], timetable)
    latest_start = min(lot.end - lot.length for lot in lots)
    if latest_start < timetable.forward_start:
        raise Invalid(
            f"The next forward round sells from {_iso(timetable.forward_start)}, too late for "
            "this. Choose later times, or bid on the spot for the current slot alone."
        )
    if sum(_choices(lot, market.slot) for lot in lots) > MOST_CHOICES:
        raise Invalid(f"An order may weigh at most {MOST_CHOICES} time slots. Narrow its windows.")
    return Venue.FORWARD, latest_start


def last_call(lot: Lot, timetable: Timetable) -> Moment:
    """Return the last moment at which a lot can be traded and still be delivered."""
    if (moment := lot.end - timetable.market.grace) <= timetable.now:
        raise Invalid(f"The current slot is all but over. The next starts at {_iso(lot.end)}.")
    return moment


def _choices(lot: Lot, slot: Seconds) -> int:
    window, length = (lot.end - lot.start) // slot, lot.length // slot
    return (window - length + 1) * length if lot.contiguous else window


def _iso(moment: Moment) -> str:
    return utc(moment).astimezone().isoformat()
