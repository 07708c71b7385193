"""A member learns nothing of others' jobs from what the service says of the site."""

import re

import pytest

from gridburst.autoscaler.privacy import masked
from tests.api.clients import client_of
from tests.world.world import ADMIN, OTHER_MEMBER

GIVEAWAYS = re.compile(r"7777|daemon|secret")


def everything_seen_by(client, world):
    nodes = [node.id for node in world.nodes(ended_too=True)]
    paths = ["/", "/jobs", "/approvals", "/spend", "/nodes?all=true", "/metrics"]
    paths += [f"/nodes/{node}" for node in nodes]
    routes = ["status", "jobs", "approvals", "budgets", "spend?by=job", "nodes?all=true"]
    routes += [f"{each}{node}" for node in nodes for each in ("nodes/", "events?subject=")]
    routes += [f"nodes/{node}/jobs" for node in nodes]
    seen = (client.get(path) for path in (*paths, *(f"/api/v1/{each}" for each in routes)))
    text = "".join(response.raise_for_status().text for response in seen)
    return re.sub(r"[0-9a-f]{10,}|\d\.\d+", "", text)


def test_no_page_or_route_names_anothers_job_or_its_owner(new_world):
    world = new_world(budget={"cap": "0.5", "users": {"daemon": {"cap": "0.4"}}})
    stranger, admin = client_of(world, OTHER_MEMBER), client_of(world, ADMIN)
    for number in (77771, 77772, 77773):
        world.grid.qsub(number=number, name="secret", project="secret", runtime=9000)
    world.grid.qsub(number=77774, owner="bin", name="secret", h_rt=9000, slots=2)
    world.grid.qsub(number=5, owner="nobody", held=True)
    for _ in range(4):
        world.run(900)
        assert GIVEAWAYS.findall(everything_seen_by(stranger, world)) == []
    said = everything_seen_by(admin, world)
    assert "no free slot for jobs 7777" in said
    assert stranger.get("/api/v1/status").json()["notes"] == ["Job 5 is on hold, by `qhold` or -h."]
    assert stranger.get("/api/v1/approvals").json()["items"]


def test_a_member_learns_of_an_alarm_but_not_its_text(world):
    world.grid.down = True
    world.tick()
    (alarm,) = client_of(world).get("/api/v1/status").json()["alarms"]
    assert "qmaster" in world.status().alarms[0] and "qmaster" not in alarm


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("no free slot for jobs 3, 9-20", "no free slot for some jobs"),
        ("Job 7 is held: the user:ann budget ran out", "A job is held: the user's budget ran out"),
        ("It takes no job of ann, bob: it cannot", "It takes no job of some users: it cannot"),
        ("genomics has booked it", "a project has booked it"),
    ],
)
def test_a_nodes_story_is_masked_for_members(said, shown):
    assert (masked(said, OTHER_MEMBER), masked(said, ADMIN)) == (shown, said)
