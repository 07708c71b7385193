"""Time lists and pages at 10,000 and 1,000,000 stored jobs: `python -m benchmarks.pages`."""

import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi.testclient import TestClient
from sqlalchemy import insert, select

from gridburst.auth.tokens import Caller
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import EventRow, Role
from tests.api.clients import client_of
from tests.world.world import World

SIZES = (10_000, 1_000_000)
BATCH = 10_000
RUNS = 15
PATHS = (
    "/api/v1/jobs",
    "/api/v1/jobs?state=queued",
    "/api/v1/jobs?search=step7.&state=failed&limit=1",
    "/api/v1/jobs?search=step7.&project=project7&limit=1",
    "/api/v1/jobs/j1",
    "/api/v1/budgets",
    "/",
    "/jobs",
    "/jobs?state=failed",
    "/jobs?state=held",
    "/jobs?offset=1000",
    "/jobs?project=project7",
    "/jobs?project=project7&state=held",
    "/jobs?search=5001",
    "/jobs?search=step",
    "/jobs?search=step7.",
    "/jobs?search=step7.&state=failed",
    "/jobs?search=step7.&project=project7",
    "/jobs?search=step7.5007",
    "/jobs?search=nothing",
    "/jobs?search=*step",
    "/jobs?search=*nothing",
    "/jobs/j1",
    "/approvals",
    "/spend",
)
chance = random.Random(0)


def main() -> None:
    with TemporaryDirectory() as folder:
        worlds = [filled(Path(folder, str(size)), size) for size in SIZES]
        print("| Path | As a member | As an admin |\n|---|---:|---:|")
        clients = [[client_of(each, Caller("daemon", role)) for each in worlds] for role in Role]
        for path in PATHS:
            print(
                f"| `{path}` | " + " | ".join(f"{ratio(pair, path):.2f}" for pair in clients) + " |"
            )


def filled(folder: Path, size: int) -> World:
    """One real job, and copies of it. Half are one user's, and nine in ten came by qsub."""
    world = World({"state_dir": str(folder)}, local_slots=1)
    world.submit(cap=1_000_000)
    world.run(300)
    with world.database.write() as session:
        first = dict(session.execute(select(JobRow.__table__)).mappings().one())
        for start in range(2, size + 1, BATCH):
            jobs = [first | differences(n) for n in range(start, min(start + BATCH, size + 1))]
            session.execute(insert(JobRow.__table__), jobs)
            own = (f"job j{job['number']}" for job in jobs if job["number"])
            events = [{"at": 0, "subject": subject, "message": ""} for subject in own] * 3
            session.execute(insert(EventRow), events)
    return world


def differences(number: int) -> dict[str, object]:
    name = f"step{number % 100}.{number}"
    return {
        "id": number,
        "number": None if number % 10 else number,
        "grid_id": number,
        "user": "daemon" if chance.random() < 0.5 else f"user{chance.randrange(200)}",
        "project": f"project{chance.randrange(20)}",
        "state": "failed" if chance.random() < 0.1 else "succeeded",
        "name": name,
        "name_key": name,
    }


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
