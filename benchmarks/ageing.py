"""A site with three years behind it, against a new one: `python -m benchmarks.ageing`.

Both have 200 busy nodes at all times. A node lives for a shift of six hours, and runs three jobs.
One shift is really run, on the new site. The old site's past is copies of what that wrote: as it
was written for the last week, and before that as the service's own pruning left it.
"""

import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import fleets, pages
from gridburst.autoscaler import samples
from gridburst.autoscaler.tick import Controller
from gridburst.budget.totals import AUDIT_INTERVAL
from gridburst.common.settings import Service
from gridburst.common.units import DAY, HOUR, MINUTE, Seconds
from gridburst.server import create_app
from gridburst.site import Site
from gridburst.store import retention
from gridburst.store.database import Database
from tests.api.clients import client_of
from tests.world.grid import Job
from tests.world.world import ADMIN, NOON, World

NODES = 200
SHIFT: Seconds = 6 * HOUR
JOBS_PER_NODE = 3
AGE: Seconds = 3 * 365 * DAY
START = NOON + 17 * DAY + 12 * HOUR  # a midnight late in a month, when its spend is long
RUNS = 9
PAGES = (
    *("/", "/?span=30d", "/jobs", "/jobs?search=job", "/jobs/{job}", "/nodes", "/nodes?all=true"),
    *("/nodes/{node}", "/log", "/approvals", "/plans", "/spend", "/submit", "/metrics"),
    "/spend?since=2026-03-28",
)
MOMENTS = {"at", "first_at", "last_at", "launched_at", "ended_at", "submitted_at", "finished_at"}
JOB_NUMBERS = {"job", "grid_id", "payer_job"}
APART = 10_000
"""The numbers of one shift's jobs and nodes, from those of the next."""


def main() -> None:
    with TemporaryDirectory() as name:
        new, old = (started(Path(name, each)) for each in ("new", "old"))
        add_past(old, new)
        print("| CPU time of | New | Three years old | Ratio |\n|---|---:|---:|---:|")
        for what, (young, aged) in compare(new, old).items():
            print(f"| {what} | {young * 1000:.0f} ms | {aged * 1000:.0f} ms | {aged / young:.2f} |")
        with closing(sqlite3.connect(file_of(old))) as db:
            sizes = db.execute(
                "SELECT tbl_name, sum(pgsize) FROM dbstat('main', 1)"
                " JOIN sqlite_schema USING (name) GROUP BY 1 ORDER BY 2 DESC LIMIT 7"
            ).fetchall()
            print(f"\nThe database has {file_of(old).stat().st_size / 2**20:,.0f} MiB.")
            for table, size in sizes:
                (rows,) = db.execute(f"SELECT count(*) FROM {table}").fetchone()
                print(f"{table}: {rows:,} rows, {size / 2**20:,.0f} MiB")


def started(folder: Path) -> World:
    world = fleets.proven_site(folder, NODES, start=START)

    def send_bytes(job: Job) -> None:
        box = next(box for box in world.ec2.running() if box.host == job.host)
        box.reports = {"sent_bytes": 1000 * (world.now - box.started_at)}

    world.on_start = send_bytes
    if folder.name == "new":
        fleets.submit(world, JOBS_PER_NODE * NODES, SHIFT // JOBS_PER_NODE - 10 * MINUTE)
        world.run(START + SHIFT - world.now)
        assert world.settled()
    world.now = START + SHIFT
    return world


def file_of(world: World) -> Path:
    return world.settings.service.state_dir / "gridburst.db"


def add_past(old: World, new: World) -> None:
    folder = file_of(old).parent
    new.database.backup(folder / "fresh.db")
    new.database.backup(folder / "summed.db")
    summed = Database(Service(database=f"sqlite:///{folder}/summed.db"))
    for hour in range(NODES):
        retention.prune(summed, AGE, new.now + retention.SUMMED_AFTER + hour * HOUR)
    kept, listed = old.settings.service.retention, old.settings.jobs.qsub_retention
    with closing(sqlite3.connect(folder / "summed.db")) as db, db:
        # The jobs came by qsub. For every tenth to be kept for good, it must be Gridburst's own.
        db.execute("UPDATE jobs SET number = id")
        db.execute("DELETE FROM jobs WHERE id % 10")
        db.execute("DELETE FROM results WHERE job % 10")
    spans = [
        *(("summed", table, AGE, 0) for table in ("node_balances", "traffic")),
        *(("summed", table, AGE, listed) for table in ("jobs", "results")),
        *(("fresh", table, listed, 0) for table in ("jobs", "results")),
        ("summed", "events", kept, 0),
        ("summed", "samples", samples.KEPT, retention.THINNED_AFTER),
        ("fresh", "samples", retention.THINNED_AFTER, 0),
        *(("summed", table, kept, retention.SUMMED_AFTER) for table in ("nodes", "ledger")),
        *(("fresh", table, retention.SUMMED_AFTER, 0) for table in ("nodes", "ledger")),
    ]
    with closing(sqlite3.connect(file_of(old))) as db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000")
        for name in ("fresh", "summed"):
            db.execute(f"ATTACH '{folder}/{name}.db' AS {name}")
        for table in ("events", "ledger", "node_balances", "balances"):  # of proving the image
            db.execute(f"DELETE FROM main.{table}")
        for source, table, oldest, newest in spans:
            copy(db, source, table, range(oldest // SHIFT, newest // SHIFT, -1))
        db.executemany(
            "INSERT INTO main.balances (scope, day, project, spent, reserved, booked)"
            f" SELECT scope, day - ?, project, spent * {DAY // SHIFT}, 0, 0 FROM fresh.balances",
            [(ago,) for ago in range(DAY, AGE + 1, DAY)],
        )
        db.commit()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def copy(db: sqlite3.Connection, source: str, table: str, shifts_ago: range) -> None:
    """Repeat a table's rows for earlier shifts, each with its own times, numbers and names."""
    columns = [name for _, name, *_ in db.execute(f"PRAGMA main.table_info({table})")]
    columns = [name for name in columns if name != "id" or table in ("nodes", "jobs")]
    serial = f"({AGE // SHIFT + 1} - :ago) * {APART}"
    changed = {
        **{name: f"{name} - :ago * {SHIFT}" for name in MOMENTS},
        **{name: f"{name} + ({name} != 0) * {serial}" for name in JOB_NUMBERS},
        **{name: f"{name} || :ago" for name in ("node", "instance_id", "secret_hash")},
        "id": f"id + {serial}" if table == "jobs" else "id || :ago",
        "day": f"(day - :ago * {SHIFT}) / {DAY} * {DAY}",
        "number": f"number + {serial}" if table == "jobs" else f"number - :ago * {APART}",
        "subject": "iif(subject = 'site', subject, subject || :ago)",
    }
    values = ", ".join(changed.get(name, f'"{name}"') for name in columns)
    names = ", ".join(f'"{name}"' for name in columns)
    db.executemany(
        f"INSERT INTO main.{table} ({names}) SELECT {values} FROM {source}.{table}",
        [{"ago": ago} for ago in shifts_ago],
    )


def compare(*worlds: World) -> dict[str, list[float]]:
    """The sites take turns. Ticks give their mean, which has their hourly work in it."""
    for world in worlds:
        fleets.submit(world, NODES)
        fleets.fill(world, NODES)
    ticks = defaultdict(list)
    for _ in range(AUDIT_INTERVAL // MINUTE):
        for world in worlds:
            world.wait(MINUTE)
            ticks[world].append(fleets.cpu_seconds(world.tick))
    assert all(len(world.nodes()) == NODES and not world.status().alarms for world in worlds)
    times = {"a tick": [sum(each) / len(each) for each in ticks.values()]}
    times["start-up"] = least([[fleets.cpu_seconds(start, w) for w in worlds] for _ in range(RUNS)])
    visitors = [client_of(world, ADMIN) for world in worlds]
    own = [{"job": w.grid.queued()[0].number, "node": w.nodes()[0].id} for w in worlds]
    for page in PAGES:
        paths = [page.format(**each) for each in own]
        times[f"`{page}`"] = least(
            [list(map(pages.cpu_seconds, visitors, paths)) for _ in range(RUNS)]
        )
    return times


def least(rounds: list[list[float]]) -> list[float]:
    return list(map(min, zip(*rounds, strict=True)))


def start(world: World) -> None:
    """Do what `gridburst serve` does, from after its imports to the end of its first tick."""
    with closing(Site.open(world.settings)) as site:
        site.grid, site.cloud, site.clock = world.grid, world.site.cloud, world.site.clock
        site.__post_init__()
        create_app(site)
        Controller(site).tick()


if __name__ == "__main__":
    main()
