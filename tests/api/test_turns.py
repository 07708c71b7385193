"""Requests that wait on one user's helper keep nobody else waiting."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from gridburst.api.turns import MOST_REQUESTS, Turns
from gridburst.common.errors import TooOften, Unavailable
from gridburst.server import create_app
from tests.api.clients import client_of
from tests.api.test_http import JOB, form_token
from tests.world.world import MEMBER, OTHER_MEMBER, World

TRAINING = {"data": "/data", "out": "/out"}
SURVEY = TRAINING | {"text": "text", "label": "label"}


@pytest.fixture
def world(tmp_path):
    return World({"state_dir": str(tmp_path)})


class Hanging:
    """A Grid Engine on which one user's helper hangs until it is released."""

    CALLS = ("verify", "submit", "cancel", "read_output", "read_file", "file_size", "make_folder")

    def __init__(self, grid, user):
        self._grid, self._user = grid, user
        self.released, self.threads = threading.Event(), []

    def __getattr__(self, name):
        def call(user, *arguments):
            if user != self._user:
                return getattr(self._grid, name)(user, *arguments)
            self.threads.append(threading.current_thread().name)
            self.released.wait(120)
            raise Unavailable("The helper hung.")

        return call if name in self.CALLS else getattr(self._grid, name)


@asynccontextmanager
async def async_client(world, app, caller):
    known = client_of(world, caller, app)
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app),
        base_url="http://testserver",
        headers=known.headers,
        cookies=known.cookies,
    ) as client:
        yield client


def test_a_hung_helper_has_a_bounded_queue_and_stalls_nothing_else(world):
    world.tick()
    world.site.grid = grid = Hanging(world.grid, MEMBER.user)
    app = create_app(world.site)

    async def scene():
        async with (
            asyncio.timeout(60),
            async_client(world, app, MEMBER) as stuck,
            async_client(world, app, OTHER_MEMBER) as other,
        ):
            posts = [stuck.post("/api/v1/jobs", json=JOB) for _ in range(MOST_REQUESTS + 1)]
            answers = asyncio.as_completed(posts)
            try:
                assert (await next(answers)).status_code == 429
                assert (await other.post("/api/v1/jobs", json=JOB)).status_code == 201
                for path in ("/healthz", "/", "/api/v1/jobs"):
                    assert (await stuck.get(path)).status_code == 200
                assert len(grid.threads) <= 1
            finally:
                grid.released.set()
            assert {(await each).status_code for each in answers} == {503}

    asyncio.run(scene())


def test_no_route_calls_a_helper_from_the_shared_threads(world):
    job, plan = world.submit(), world.offer(7200, {"runtime": 60})
    http = client_of(world)
    option = {"option": plan.options[0].id}
    form = {"csrf": form_token(http.get("/submit"))} | JOB | option
    world.site.grid = grid = Hanging(world.grid, MEMBER.user)
    grid.released.set()

    for root, fields in (("/api/v1", {"json": option}), ("", {"data": form})):
        http.get(f"{root}/jobs/{job}/output")
        http.post(f"{root}/plans/{plan.id}/accept", **fields)
    http.post(f"/api/v1/jobs/{job}/cancel")
    http.post("/submit", data=form)
    bodies = {"jobs": JOB, "plans": JOB | {"deadline": 60}, "surveys": SURVEY}
    for path, body in (bodies | {"trainings": TRAINING}).items():
        assert http.post(f"/api/v1/{path}", json=body).status_code == 503
    assert len(grid.threads) == 10
    assert all(name.startswith("ThreadPoolExecutor") for name in grid.threads)


def test_any_number_of_users_may_hang_at_once():
    turns, released = Turns(), threading.Event()

    async def scene():
        hung = [asyncio.create_task(turns.run(f"user{n}", released.wait)) for n in range(200)]
        try:
            free = asyncio.create_task(turns.run("free", lambda: "done"))
            assert await asyncio.wait_for(free, 60) == "done"
        finally:
            released.set()
        await asyncio.gather(*hung)

    asyncio.run(scene())


def test_a_request_that_has_waited_too_long_is_not_carried_out():
    done = []
    with pytest.raises(TooOften, match="nothing was done"):
        asyncio.run(Turns(longest_wait_seconds=-1).run("ann", lambda: done.append(1)))
    assert not done
