"""What 1,000 nodes' heartbeats cost the service: `python -m benchmarks.heartbeats`.

The service has its real listener, API and scheduler, on the in-memory cloud and cluster. The nodes
are threads of another process, each with the agent's own TLS client.
"""

import multiprocessing
import random
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from benchmarks import fleets
from gridburst import server
from gridburst.auth.tokens import create_token
from gridburst.autoscaler.scheduler import Scheduler
from gridburst_agents.node.brief import Brief
from gridburst_agents.node.links import Service, Unreachable
from tests.world.scratch import private_postgres
from tests.world.world import ADMIN, World

NODES = 1000
SECONDS = 60
"""Measured, which is one tick and four heartbeats of each node."""


def main() -> None:
    print("| Site | Heartbeats | Unanswered | Ticks | Their part of a core | The rest's | ", end="")
    print("Slowest API call | All return at once |\n|---|" + "---:|" * 7)
    for name, postgres in (("SQLite", nullcontext), ("PostgreSQL", private_postgres)):
        for spot in (False, True):
            with TemporaryDirectory() as folder, postgres() as url:
                world = fleets.proven_site(Path(folder), NODES, database=url, spot=spot)
                fleets.submit(world, NODES)
                fleets.fill(world, NODES)
                print(f"| {name}, {'spot' if spot else 'on demand'} | {measure(world)} |")


def measure(world: World) -> str:
    server._make_room_for_nodes()
    site, ticks = world.open_site(), list[float]()
    scheduler = Scheduler(site)
    tick = scheduler._controller.tick

    def timed_tick() -> Any:
        began, decision = time.thread_time(), tick()
        ticks.append(time.thread_time() - began)
        return decision

    scheduler._controller.tick = timed_tick
    for_nodes, for_people = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
    address, api = for_nodes.getsockname(), f"http://127.0.0.1:{for_people.getsockname()[1]}"
    _, token = create_token(site.database, site.clock, ADMIN.user, ADMIN.role)
    nodes = [
        (replace(Brief.of(box.brief), service=f"https://127.0.0.1:{address[1]}"), box.secret)
        for box in world.ec2.running()
    ]
    pipe, far_end = multiprocessing.Pipe()
    fleet = multiprocessing.get_context("spawn").Process(
        target=be_nodes, args=(far_end, nodes, api, token), daemon=True
    )

    def ask(what: str) -> Any:
        """Have the nodes do something, while the site's clock follows the real one."""
        offset = world.now - time.monotonic()
        pipe.send(what)
        while not pipe.poll(1):
            world.now = int(offset + time.monotonic())
        return pipe.recv()

    with ExitStack() as stack:
        stack.enter_context(server._running(server._config(server.create_app(site)), [for_people]))
        fleet.start()
        far_end.close()
        scheduler.start()
        stack.callback(scheduler.stop)
        with server._running(server._listener_config(site), [for_nodes]):
            ask("connect")
            ticks.clear()
            began = time.process_time()
            answers, slowest = ask("go on")
            whole, ticked = time.process_time() - began, ticks.copy()
        with server._running(server._listener_config(site), [socket.create_server(address)]):
            returned, seconds = ask("return")
    fleet.join()
    assert len(world.nodes()) == NODES and not world.status().alarms
    return (
        f"{answers.total():,} | {answers[False]} | {len(ticked)} | {sum(ticked) / SECONDS:.1%} | "
        f"{(whole - sum(ticked)) / SECONDS:.1%} | {slowest:.2f} s | "
        f"{seconds:.1f} s, {returned[False]} after a retry"
    )


class Node(Service):
    """One that has enrolled."""

    def __init__(self, brief: Brief, secret: str) -> None:
        super().__init__(brief)
        self._secret, self._enrolled = secret, True
        self._beats, self._lease_until = 1000, brief.lease_until

    def is_answered(self) -> bool:
        self._beats += 1
        report = {"number": self._beats, "lease_until": self._lease_until, "busy": True}
        report |= {"spot_notice": False, "rebalance": False, "fault": None, "joined_for": 600}
        try:
            self._lease_until = self.beat(report | {"sent_bytes": self._beats**2})["lease_until"]
        except Unreachable:
            return False
        return True

    def go_on(self, seconds: float) -> list[bool]:
        pause, answers, began = self._brief.heartbeat_seconds, [], time.monotonic()
        due = random.Random(self._secret).uniform(0, pause)
        while due < seconds:
            time.sleep(max(began + due - time.monotonic(), 0))
            answers.append(self.is_answered())
            due += pause
        return answers


def be_nodes(pipe: Connection, briefs: list[tuple[Brief, str]], api: str, token: str) -> None:
    nodes, together = [Node(*each) for each in briefs], threading.Barrier(len(briefs))

    def come_back(node: Node) -> bool:
        """Return whether its first try was answered. Else it tries again as the agent would."""
        together.wait()
        is_answered = is_prompt = node.is_answered()
        while not is_answered:
            time.sleep(random.randint(1, briefs[0][0].heartbeat_seconds))
            is_answered = node.is_answered()
        return is_prompt

    with ThreadPoolExecutor(len(nodes) + 1) as pool:
        pipe.recv()
        pipe.send(list(pool.map(lambda node: node.go_on(briefs[0][0].heartbeat_seconds), nodes)))
        pipe.recv()
        slowest = pool.submit(slowest_call, api, token)
        answers = Counter(a for each in pool.map(lambda n: n.go_on(SECONDS), nodes) for a in each)
        pipe.send((answers, slowest.result()))
        pipe.recv()
        began = time.monotonic()
        pipe.send((Counter(pool.map(come_back, nodes)), time.monotonic() - began))


def slowest_call(api: str, token: str) -> float:
    """Ask for the status every few seconds."""
    times, end = [], time.monotonic() + SECONDS
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
        while time.monotonic() + 3 < end:
            times.append(http.get(f"{api}/api/v1/status").raise_for_status().elapsed)
            time.sleep(3)
    return max(times).total_seconds()


if __name__ == "__main__":
    main()
