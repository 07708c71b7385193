"""Seeded runs of the production tick and store under faults; and the checker can fail."""

import pytest

from gridburst.cloud.ec2 import EC2
from gridburst.control.fleet import Fleet
from gridburst.core.purse import Funding, Purse
from gridburst.store.ledger import Ledger
from tests.world.chaos import run_seed

SEEDS = range(200)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_overspend_leak_lost_job_or_double_submission(seed):
    findings, _ = run_seed(seed)
    assert findings == []


def is_caught(phrase, first=0):
    """Search the seeds. Any will do; `first` only skips ahead to a likely one."""
    return any(phrase in finding for seed in SEEDS[first:] for finding in run_seed(seed)[0])


def test_the_checker_catches_a_service_that_does_not_reserve(monkeypatch):
    def only_past_spend_counts(purse, *_):
        books = purse._books
        over = any(spent >= books.limit(account) for account, spent in books.spent.items())
        return Funding.SHORT if over else Funding.NOW

    monkeypatch.setattr(Purse, "_funding", only_past_spend_counts)
    monkeypatch.setattr(Ledger, "_would_overspend", lambda *_: False)
    assert is_caught("overspent")


def test_the_checker_catches_a_launch_without_its_token(monkeypatch):
    launch = EC2.launch
    monkeypatch.setattr(EC2, "launch", lambda ec2, call: launch(ec2, call | {"ClientToken": ""}))
    assert is_caught("twice", first=24)


def test_the_checker_catches_a_retirement_without_its_second_look(monkeypatch):
    look = Fleet._close_and_look
    monkeypatch.setattr(Fleet, "_close_and_look", lambda fleet, hosts: look(fleet, hosts) & set())
    assert is_caught("with a job on it")
