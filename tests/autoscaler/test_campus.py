"""What nodes are told of the campus, and what they report."""

from decimal import Decimal

import pytest
from pydantic import ValidationError

from gridburst.autoscaler import campus, heartbeats
from gridburst.budget import operations as budgets
from tests.world.world import ADMIN, EVERYTHING, MEMBER, OTHER_MEMBER, POOL

GB = 2**30


@pytest.fixture
def busy(new_world):
    world = new_world(pool=[POOL | {"slots": 4, "max_nodes": 1}])
    job = world.grid.qsub(runtime=3000, h_rt=3600, project="maps")
    world.run_until(lambda: job.running)
    return world


def report(world, **fields):
    (box,) = world.ec2.running()
    box.reports |= fields
    world.beat(box)
    return box.orders


def test_a_new_user_is_admitted_only_once_the_node_has_the_account(busy):
    told = report(busy, campus_version=0).campus
    assert told.accounts["daemon"].uid == 1
    assert report(busy, campus_version=told.version).campus is None
    late = busy.grid.qsub(owner="nobody", h_rt=600)
    busy.run(90)
    assert not late.starts
    told = report(busy).campus
    assert told.accounts["nobody"].uid == 65534
    report(busy, campus_version=told.version)
    busy.run(5)
    assert late.running


def test_a_user_whom_the_node_lacks_is_never_admitted(busy):
    stranger = busy.grid.qsub(owner="ghost", h_rt=600)
    report(busy, campus_version=report(busy, campus_version=0).campus.version)
    busy.tick()
    told = report(busy).campus
    assert told.accounts["ghost"] is None
    report(busy, campus_version=told.version, lacking_users=["ghost"])
    busy.run(600)
    assert not stranger.starts
    assert any("takes no job of ghost" in each for each in busy.events())


def test_such_a_user_buys_one_wave_of_nodes_runs_on_none_and_stops_no_pool(world):
    def lack_the_user(box):
        box.reports = {"campus_version": 1, "lacking_users": ["nobody"]}

    world.ec2.on_launch = lack_the_user
    last = world.grid.qsub(60, owner="nobody", h_rt=600)
    world.run(1800)
    assert (len(world.ec2.boxes), world.grid.runs, world.ec2.running()) == (10, [], [])
    assert "its owner's account" in world.why(last)
    sound = world.grid.qsub(h_rt=600)
    world.run_until(lambda: sound.ending)


def test_a_quote_uses_the_measured_boot_time(new_world):
    world = new_world(scaling={"boot_time": "9m"})
    stage = {"runtime": 600, "tasks": 2}
    (before,) = (each for each in world.offer(3600, stage).options if each.id == "cheapest")
    job = world.grid.qsub(h_rt=200)
    world.run_until(lambda: job.running)
    report(world, joined_for=0)
    world.run_until(world.settled)
    (after,) = (each for each in world.offer(3600, stage).options if each.id == "cheapest")
    assert Decimal(before.cost) - Decimal(after.cost) == pytest.approx(
        Decimal(8) / 60, rel=Decimal("0.1")
    )


def test_traffic_is_shared_among_a_nodes_jobs_and_the_admins_hear_of_each_step(busy):
    def sent(caller):
        found = budgets.list_traffic(busy.site, caller, EVERYTHING, budgets.THIS_PERIOD, "job")
        return [(each.project, each.user, Decimal(each.estimate)) for each in found.items]

    def warnings():
        return sum("Traffic from nodes has cost" in each for each in busy.events())

    report(busy, sent_bytes=100 * GB)
    other = busy.grid.qsub(owner="nobody", slots=3, runtime=3000, h_rt=3600)
    busy.run_until(lambda: other.running)
    assert not warnings()
    report(busy, sent_bytes=500 * GB)
    busy.run(180)
    assert sent(ADMIN) == [(None, "nobody", 27), ("maps", "daemon", 18)]
    assert (sent(OTHER_MEMBER), sent(MEMBER)) == (sent(ADMIN)[:1], sent(ADMIN)[1:])
    assert warnings() == 1
    report(busy, sent_bytes=600 * GB)
    busy.run(60)
    assert warnings() == 2
    assert busy.budget()["spent"] < 1


def test_mail_reaches_the_cells_mailer_as_text(tmp_path):
    (mailer := tmp_path / "mailer").write_text(f'#!/bin/sh\n{{ echo "$@"; cat; }} >{tmp_path}/box')
    mailer.chmod(0o755)
    campus.deliver(str(mailer), campus.Mail(to="ann@x", subject="$(id)", body="~!id\nbye"), 60)
    assert (tmp_path / "box").read_text() == "-s $(id) ann@x\n ~!id\nbye"


@pytest.mark.parametrize("to", ["-Sx=y", "|id", "/etc/passwd", "a b", "a@b\n"])
def test_a_recipient_is_an_address_and_nothing_else(to):
    with pytest.raises(ValidationError):
        campus.Mail(to=to, subject="", body="")


def test_only_a_node_can_send_mail(busy):
    mail = campus.Mail(to="ann", subject="", body="")
    with pytest.raises(heartbeats.Unauthenticated):
        heartbeats.relay_mail(busy.site, heartbeats.Sender(busy.nodes()[0].id, "a guess"), mail)
