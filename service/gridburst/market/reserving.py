"""Make and delete the advance reservations that the contracts call for.

A reservation lasts until it is deleted, so contracts that follow each other take turns: the
earliest get theirs, up to the most local slots that are sold for any one moment. The next in line
has what remains set aside. A reservation is found by its name, so every step can be repeated.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy.orm import Session

from gridburst.common.errors import Unavailable
from gridburst.common.settings import Settings
from gridburst.common.states import SERVING
from gridburst.common.units import MINUTE, Seconds, counted, few
from gridburst.grid.engine import GridEngine
from gridburst.grid.reservations import Granted, QueueInstance, Reservation
from gridburst.market import cloud
from gridburst.market.capacity import local_places
from gridburst.market.projects import allow_traders, traders
from gridburst.market.tables import BINDING, ContractRow, ProjectRow
from gridburst.site import Site
from gridburst.store.database import Database, site_row

_IN_LINE = "its slots are reserved for earlier contracts until those end"


class Reserved(NamedTuple):
    granted: Granted
    part: int  # the slots that are set aside for a contract in line; 0 if it has all of its own


def reserved(site: Site) -> dict[str, Reserved]:
    """Our reservations, by contract."""
    prefix, found = _prefix(site.database), {}
    for name, granted in site.grid.reservations.by_name().items():
        label, _, part = name.removeprefix(prefix).partition("_")
        if name.startswith(prefix):
            found[label] = Reserved(granted, int(part) if part.isdigit() else 0)
    return found


def arrange(site: Site, rows: Sequence[ContractRow], found: Mapping[str, Reserved]) -> bool:
    """Make and delete reservations for `rows`, in order of start. Return whether any changed."""
    grid = site.grid.reservations
    rows = [row for row in rows if site.clock.now() < row.end - _handover_seconds(site.settings)]
    ended = _ended(site.grid, rows, found)
    shares = dict(_shares(site, [row for row in rows if row.state in BINDING], found, bool(ended)))
    moved = {found[row.label].granted.number: row.label for row in shares if row.label in found}
    if moved:
        grid.set_aside(moved)
    if emptied := ended | _expiring(found):
        grid.evict(emptied)
    # Any job may take the slots until they are reserved again, so that follows at once.
    deleted = grid.delete({*ended, *moved}) if ended or moved else set()
    kept = {label for number, label in moved.items() if number not in deleted}
    made = [row for row in shares if row.label not in kept and _try(site, row, shares[row])]
    return bool(deleted or made)


def _handover_seconds(settings: Settings) -> Seconds:
    """Return how long before its contract ends a reservation is emptied for the next one."""
    return min(settings.market.grace // 2, MINUTE)


def _ended(
    grid: GridEngine, rows: Sequence[ContractRow], found: Mapping[str, Reserved]
) -> set[int]:
    """Return the reservations to delete. After a refund, running jobs may first finish."""
    numbers = {label: each.granted.number for label, each in found.items()}
    refunded = {numbers[r.label] for r in rows if r.label in found and r.state not in BINDING}
    busy = {*grid.reservations.in_use().values()} - _expiring(found) if refunded else set()
    over = {numbers[label] for label in found.keys() - {row.label for row in rows}}
    return over | (refunded - busy)


def _expiring(found: Mapping[str, Reserved]) -> set[int]:
    """Return the reservations with an end time. They go at once, lest they expire unwatched."""
    return {each.granted.number for each in found.values() if not each.granted.is_endless}


def _shares(
    site: Site, rows: Sequence[ContractRow], found: Mapping[str, Reserved], is_freeing: bool
) -> Iterator[tuple[ContractRow, int]]:
    """Yield the contracts whose reservations must change, with the slots that each is due."""
    now, local = site.clock.now(), [row for row in rows if not row.nodes]
    sold = (sum(r.slots for r in local if r.start <= row.start < r.end) for row in local)
    left = max(sold, default=0)
    for row in rows:
        own = found.get(row.label)
        has = (own.part or row.slots) if own else 0
        share = row.slots if row.nodes else max(min(row.slots, left), 0)
        is_under_way = has == row.slots and now >= row.start - _handover_seconds(site.settings)
        if max(share, has) < row.slots and row.retry_at <= now:
            _postpone(site, row, _IN_LINE, 0)
        if is_under_way or now >= row.start + site.settings.market.grace:
            share = has
        elif share > has and not is_freeing:
            # No reservation is given up for one that running jobs would prevent anyway.
            displaces = not row.nodes and (has or _is_before(row, local, found))
            if now < row.retry_at or (displaces and not _try(site, row, share - has, probe=True)):
                share = has
        if share != has or (own and not own.granted.is_endless):
            yield row, share
        left -= 0 if row.nodes else share


def _is_before(row: ContractRow, others: Sequence[ContractRow], labels: Collection[str]) -> bool:
    return any(each.start > row.start and each.label in labels for each in others)


def _try(site: Site, row: ContractRow, slots: int, probe: bool = False) -> bool:
    """Reserve so many slots, or note why not. A probe only asks if they are free at the start."""
    if not slots:
        return False
    with site.database.read() as session:
        users = traders(site.settings.budget, session.get_one(ProjectRow, row.project))
        hosts, obstacle = _hosts(session, row)
    if not users:
        obstacle = "its buyer has no trader who could use it"
    if obstacle:
        _postpone(site, row, obstacle, 0)
        return False
    name = _prefix(site.database) + (row.label if slots == row.slots else f"{row.label}_{slots}")
    places, grid = _places(site, hosts), site.grid.reservations
    start = row.start if row.start > site.clock.now() + 1 else None  # qrsub refuses the past
    try:
        if not places:
            raise Unavailable("none of its hosts is up")
        wanted = Reservation(name, places, slots, start, row.end, allow_traders(site, row.project))
        if not probe:
            grid.make(wanted)
        elif not grid.fits(wanted._replace(end=row.start + site.settings.market.grace)):
            raise Unavailable("no suitable queues")
    except Unavailable as error:
        wait = min((row.start - site.clock.now()) // 2, MINUTE)
        _postpone(site, row, _cause(site, row, places, error), wait)
        return False
    return True


def _cause(
    site: Site, row: ContractRow, places: Sequence[QueueInstance], error: Unavailable
) -> str:
    """Say what is in a reservation's way, since all that `qrsub` says is "no suitable queues"."""
    refusal = f"Grid Engine cannot reserve the slots ({error})"
    if "no suitable queues" not in str(error):
        return refusal
    if (slots := sum(place.slots for place in places)) < row.slots:
        return f"the hosts that are in service have only {counted(slots, 'slot')}"
    queue, inside = site.grid.read_listing(), site.grid.reservations.in_use()
    running = [w for each in places for w in queue.work_on(each.short_host) if w.job not in inside]
    if endless := {work.job for work in running if not work.request.time_limit}:
        return f"its slots are taken by {_jobs(endless)}, running with no `h_rt`"
    if late := {w.job for w in running if w.since + (w.request.time_limit or 0) > row.start}:
        return f"its slots are taken by {_jobs(late)}, whose `h_rt` ends after its start"
    return f"{refusal}; look for another reservation, a calendar, or no parallel environment"


def _jobs(numbers: Collection[int]) -> str:
    return f"{'job' if len(numbers) == 1 else 'jobs'} {few([*map(str, sorted(numbers))], 3)}"


def _prefix(database: Database) -> str:
    with database.read() as session:
        return f"gridburst_{site_row(session).installation}_"


def _hosts(session: Session, row: ContractRow) -> tuple[set[str], str | None]:
    """Return the hosts of a contract's joined nodes, and why they are too few, if they are."""
    nodes = cloud.nodes_of(session, row)
    hosts = {
        each.host or "" for each in nodes if each.state in SERVING and not each.cordoned_because
    }
    if len(hosts) >= row.nodes:
        return hosts, None
    losses = [each.end_cause or each.reason for each in nodes if each.ended_at]
    cause = site_row(session).paused_because or (losses[-1] if losses else None)
    joined = f"{len(hosts)} of {counted(row.nodes, 'node')} joined"
    progress = joined if nodes else "its nodes are yet to be launched"
    return hosts, f"{progress} ({cause})" if cause else progress


def _places(site: Site, cloud_hosts: set[str]) -> list[QueueInstance]:
    """Return the queue instances to reserve: these nodes', though closed, or the local ones."""
    if cloud_hosts:
        return [each for each in site.grid.reservations.places() if each.short_host in cloud_hosts]
    return [each for each in local_places(site) if each.is_open]


def _postpone(site: Site, seen: ContractRow, reason: str, seconds: Seconds) -> None:
    if reason != seen.reason or seconds > 0:
        with site.database.write() as session:
            row = session.get_one(ContractRow, seen.id)
            row.reason, row.retry_at = reason, site.clock.now() + seconds
