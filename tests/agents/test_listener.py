"""The agent's client and the service's listener, over real TLS."""

import random
import socket
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import Mock

import pytest

from gridburst import server
from gridburst_agents.node import links, main
from gridburst_agents.node.brief import Brief
from gridburst_agents.node.lease import Lease

REPORT = {"number": 1, "lease_until": 0, "busy": False}


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()


@contextmanager
def listening(world, address):
    with server._running(server._listener_config(world.site), [socket.create_server(address)]):
        yield


def launched(world, address, nodes=1):
    world.grid.qsub(nodes, slots=2)
    world.tick()
    box = world.ec2.running()[0]
    return box, replace(Brief.of(box.brief), service=f"https://127.0.0.1:{address[1]}")


def test_heartbeats_share_a_connection_and_a_restart_costs_none(world, address, caplog):
    service = links.Service(launched(world, address)[1])
    with listening(world, address):
        lease_until, first = service.beat(REPORT)["lease_until"], service._kept.sock
        service.beat(REPORT)
        assert first and service._kept.sock is first
    with listening(world, address):
        assert service.beat(REPORT)["lease_until"] == lease_until
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.mark.parametrize("fault", [{"number": 0}, {"fault": "\0"}, {"fault": "x" * 10**5}])
def test_a_bad_heartbeat_is_refused_and_the_next_is_heard(world, address, fault):
    service = links.Service(launched(world, address)[1])
    with listening(world, address):
        with pytest.raises(links.Unreachable):
            service.beat(REPORT | fault)
        assert service.beat(REPORT)["lease_until"]


def test_no_header_stands_for_the_address_of_a_batchs_node(world, address):
    box, brief = launched(world, address, nodes=2)
    headers = {"Authorization": f"Bearer {brief.token}", "Content-Type": "application/json"}
    with listening(world, address):
        status, _ = links._ask(
            links.Service(brief)._connection(),
            "POST",
            f"/nodes/{brief.node}/enrol",
            headers | {"X-Forwarded-For": box.address, "Forwarded": f"for={box.address}"},
            f'{{"secret": "{"s" * 32}"}}',
        )
    assert status == 401
    assert world.enrol(box, box.secret, box.address)


@pytest.mark.parametrize("is_warned", [False, True])
def test_a_spot_node_beats_early_only_to_pass_on_a_warning(world, address, monkeypatch, is_warned):
    brief, slept = replace(launched(world, address)[1], spot=True), []
    agent = main.Agent(brief, Lease(brief.lease_until, world.now, 0, expire=lambda: None))
    agent._told = {"spot_notice": False, "rebalance": False}
    monkeypatch.setattr(agent, "_execd", Mock(started=True))
    monkeypatch.setattr(main, "is_warned", lambda *_: is_warned)
    monkeypatch.setattr(main, "time", Mock(sleep=slept.append))
    agent._pause()
    assert sum(slept) == (main.SPOT_POLL_SECONDS if is_warned else brief.heartbeat_seconds)
    assert brief.heartbeat_seconds > main.SPOT_POLL_SECONDS


def test_nodes_that_went_unheard_together_try_again_apart(world, address, monkeypatch):
    brief, pauses = launched(world, address)[1], set()
    agent = main.Agent(brief, Lease(brief.lease_until, world.now, 0, expire=lambda: None))
    agent._is_heard, agent._told = False, agent._warnings()
    monkeypatch.setattr(agent, "_execd", Mock(started=True))
    monkeypatch.setattr(main, "random", random.Random(0))
    for _ in range(20):
        monkeypatch.setattr(main, "time", clock := Mock())
        agent._pause()
        pauses.add(clock.sleep.call_count)
    assert len(pauses) > 5 and max(pauses) <= brief.heartbeat_seconds
