"""A tick and the overview with a long ledger, against the same with none: part of `tick`.

The ledger is that of 100 nodes, busy all month, each replaced every four hours.
"""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from httpx import Client
from sqlalchemy import insert, select

from gridburst.budget import totals
from gridburst.common.units import DAY, HOUR, MINUTE
from gridburst.store.tables import Entry, LedgerRow, NodeRow
from tests.api.clients import client_of
from tests.world.world import ADMIN, NOON, POOL, World

ROWS = 2_000_000
NODES = 100
ROWS_PER_NODE = 240
TICKS = totals.PERIOD // MINUTE
"""So that one of them checks the balances against the ledger."""


def compare(folder: Path) -> dict[str, tuple[float, float]]:
    """Mean CPU seconds, with no past and with it. The two sites take turns."""
    worlds = [busy_site(folder / "new"), busy_site(folder / "old")]
    add_past(worlds[1])
    visitors = [client_of(world, ADMIN) for world in worlds]
    spent: Counter[tuple[str, int]] = Counter()
    for _ in range(TICKS):
        for index, (world, visitor) in enumerate(zip(worlds, visitors, strict=True)):
            world.wait(MINUTE)
            spent["a tick", index] += cpu_seconds(world.tick)
            spent["the overview", index] += cpu_seconds(overview, visitor)
    assert all(len(world.ec2.running()) == NODES and not world.status().alarms for world in worlds)
    names = ("a tick", "the overview")
    return {name: (spent[name, 0] / TICKS, spent[name, 1] / TICKS) for name in names}


def busy_site(folder: Path) -> World:
    users = {f"user{n}": {"cap": 10**4} for n in range(200)}
    world = World(
        {"state_dir": str(folder)},
        start=NOON + 5 * DAY,
        pool=[POOL | {"max_nodes": NODES}],
        budget={"cap": 10**6, "period": "month", "users": users},
    )
    for user in list(users)[:NODES]:
        world.grid.qsub(slots=2, runtime=DAY, owner=user)
    world.run_until(lambda: all(job.running for job in world.grid.queued()))
    return world


def add_past(world: World) -> None:
    """It ends now, and each minute of it is a reservation or the settlement of one."""
    with world.database.write() as session:
        model = dict(session.execute(select(NodeRow.__table__).limit(1)).mappings().one())
        days = set()
        for number in range(-(-ROWS // ROWS_PER_NODE)):
            node, start = f"n-past{number}", world.now - (number // NODES + 1) * 4 * HOUR
            ended = {"state": "terminated", "launched_at": start, "ended_at": start + 4 * HOUR}
            unique = {"id": node, "number": -1 - number, "instance_id": f"i-past{number}"}
            session.execute(insert(NodeRow), model | ended | unique)
            entries = []
            for minute in range(ROWS_PER_NODE):
                at, job = start + minute // 2 * 2 * MINUTE, 4 * number + minute // 60
                entry = Entry.SETTLE if minute % 2 else Entry.RESERVE
                payer = {"job": 10**6 + job, "user": f"user{job % 200}", "project": f"p{job % 20}"}
                days.add(day := at // DAY * DAY)
                entries.append(
                    {"at": at, "day": day, "entry": entry, "amount": 33_333, "node": node} | payer
                )
            session.execute(insert(LedgerRow.__table__), entries)
        for day in days:
            totals.rebuild(session, day)


def cpu_seconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    action(*arguments)
    return time.process_time() - began


def overview(visitor: Client) -> None:
    visitor.get("/", follow_redirects=False).raise_for_status()
