"""A helper that hangs or ends costs its callers little, and is replaced."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from gridburst.common.errors import Unavailable
from gridburst.grid.helpers import Channel, Helpers
from tests.e2e.sandbox import until

# It answers with its process id. A child in another session stands for one that no signal ends.
HELPER = """
import json, os, pathlib, subprocess, sys, time
for line in sys.stdin:
    asked = json.loads(line).get("arguments", {})
    child = asked.get("leave") and subprocess.Popen(["sleep", "600"], start_new_session=True)
    if "mark" in asked:
        pathlib.Path(asked["mark"]).write_text(str(child.pid if child else os.getpid()))
    time.sleep(asked.get("seconds", 0))
    print(json.dumps({"value": os.getpid(), "last": asked.get("last")}), flush=True)
"""


@pytest.fixture
def new_channel():
    def start_with():
        return [sys.executable, "-IS", "-c", HELPER], {}

    with ExitStack() as stack:
        yield lambda timeout, **waits: stack.enter_context(
            closing(Channel("ann", start_with, timeout, **waits))
        )


def answer(channel, name="verify", is_hurried=False, **arguments):
    try:
        return channel.call(name, arguments, is_hurried)
    except Unavailable:
        return None


def has_gone(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


def test_parallel_calls_share_one_helper(new_channel):
    channel = new_channel(60, slow_seconds=60)
    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(lambda _: channel.call("verify", {}), range(200)))) == 1


def test_a_helper_that_says_it_is_spent_is_replaced(new_channel):
    channel = new_channel(60)
    first = channel.call("submit", {"last": True})
    assert channel.call("submit", {}) != first
    until(lambda: has_gone(first))


def test_calls_fail_at_once_after_a_hang(new_channel):
    channel = new_channel(0.5, backoff_seconds=600)
    with pytest.raises(Unavailable, match="no answer"):
        channel.call("verify", {"seconds": 600})
    with pytest.raises(Unavailable, match="is being replaced"):
        channel.call("verify", {})


def test_no_helper_starts_while_a_hung_ones_process_lives(new_channel, tmp_path):
    channel, mark = new_channel(2, backoff_seconds=0), tmp_path / "child"
    first = until(lambda: answer(channel))
    assert not answer(channel, seconds=600, leave=True, mark=str(mark))
    try:
        until(lambda: has_gone(first))
        with pytest.raises(Unavailable, match="is being replaced"):
            channel.call("verify", {})
    finally:
        os.kill(int(mark.read_text()), signal.SIGKILL)
    assert until(lambda: answer(channel)) != first


def test_a_hurried_caller_waits_neither_for_a_hung_call_nor_behind_one(new_channel):
    channel, began = new_channel(600, slow_seconds=0.2), time.monotonic()
    with pytest.raises(Unavailable, match="slow to answer"):
        channel.call("verify", {"seconds": 600}, is_hurried=True)
    with pytest.raises(Unavailable, match="still waiting"):
        channel.call("verify", {})
    assert time.monotonic() - began < 30


def test_a_call_that_nobody_waits_for_is_still_timed_out(new_channel):
    channel = new_channel(2, slow_seconds=0.1)
    first = until(lambda: answer(channel))
    assert not answer(channel, "submit", is_hurried=True, seconds=600)
    until(lambda: has_gone(first))


def test_a_hurried_caller_learns_to_wait_for_a_helper_that_is_only_slow(new_channel):
    channel = new_channel(600, slow_seconds=0.1)
    assert not answer(channel, is_hurried=True, seconds=1)
    until(lambda: answer(channel, is_hurried=True, seconds=1), within=30)


def test_an_idle_helper_is_reaped_and_started_again_when_needed(new_channel):
    helpers = Helpers(lambda _: new_channel(60), idle_seconds=0)
    first = helpers.call("ann", "verify")
    helpers.reap()
    until(lambda: has_gone(first))
    assert helpers.call("ann", "verify") != first


def test_past_the_bound_the_helper_that_was_idle_longest_makes_room(new_channel):
    helpers = Helpers(lambda _: new_channel(60), most_running=2)
    ann, bob, _ = (helpers.call(user, "verify") for user in ("ann", "bob", "ann"))
    helpers.call("cat", "verify")
    until(lambda: has_gone(bob))
    assert helpers.call("ann", "verify") == ann


def test_a_helper_is_not_reaped_during_a_call(new_channel, tmp_path):
    helpers, mark = Helpers(lambda _: new_channel(60), idle_seconds=0), tmp_path / "mark"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(helpers.call, "ann", "verify", mark=str(mark), seconds=1)
        until(mark.exists, every=0.01)
        helpers.reap()
        assert call.result() == int(mark.read_text())
