"""Time lists and pages at 10,000 and 100,000 stored jobs: `python -m benchmarks.pages`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi.testclient import TestClient
from sqlalchemy import insert, select

from gridburst.auth import tokens
from gridburst.server import create_app
from gridburst.store.tables import EventRow, JobRow, Role
from tests.world.world import World

SIZES = (10_000, 100_000)
RUNS = 30
PATHS = (
    "/api/v1/jobs",
    "/api/v1/jobs?state=queued",
    "/api/v1/jobs/j1",
    "/api/v1/budgets",
    "/",
    "/jobs",
    "/jobs?state=failed",
    "/jobs/j1",
    "/approvals",
    "/spend",
)


def main() -> None:
    with TemporaryDirectory() as folder:
        worlds = [filled(Path(folder, str(size)), size) for size in SIZES]
        print("| Path | As a member | As an admin |\n|---|---:|---:|")
        clients = [[client(world, role) for world in worlds] for role in (Role.MEMBER, Role.ADMIN)]
        for path in PATHS:
            print(
                f"| `{path}` | " + " | ".join(f"{ratio(pair, path):.2f}" for pair in clients) + " |"
            )


def filled(folder: Path, size: int) -> World:
    """One real job, and copies of it that each have a cap and three events. Half are one user's."""
    world = World({"state_dir": str(folder)}, local_slots=1)
    world.submit(cap=1_000_000)
    world.run(300)
    with world.database.write() as session:
        first = dict(session.execute(select(JobRow.__table__)).mappings().one())
        numbers = range(2, size + 1)
        users = ("daemon", "nobody")
        jobs = [first | {"id": n, "grid_id": n, "user": users[n % 2]} for n in numbers]
        session.execute(insert(JobRow), jobs)
        events = [{"at": 0, "subject": f"job j{n}", "message": ""} for n in numbers] * 3
        session.execute(insert(EventRow), events)
    return world


def client(world: World, role: Role) -> TestClient:
    _, token = tokens.create_token(world.site.database, world.site.clock, "daemon", role)
    http = TestClient(create_app(world.site), headers={"Authorization": f"Bearer {token}"})
    http.cookies["gridburst"] = tokens.log_in(world.site.database, world.site.clock, token)
    return http


def ratio(pair: list[TestClient], path: str) -> float:
    """Of the least CPU times, taken in turns."""
    rounds = [[cpu_seconds(http, path) for http in pair] for _ in range(RUNS)]
    small, large = map(min, zip(*rounds, strict=True))
    return large / small


def cpu_seconds(http: TestClient, path: str) -> float:
    began = time.process_time()
    assert 'name="token"' not in http.get(path).raise_for_status().text
    return time.process_time() - began


if __name__ == "__main__":
    main()
