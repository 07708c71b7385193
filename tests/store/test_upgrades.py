"""What a release stored opens whole. `released/write.py` made the data, at that commit."""

import json
import re
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import tomli_w
from sqlalchemy import select

from gridburst.budget import totals
from gridburst.common.settings import Service
from gridburst.jobs.search import Filter, find_jobs
from gridburst.store.database import Database, latest_revision
from gridburst.store.looking import look_at
from gridburst.store.tables import LedgerRow
from tests.store.released.figures import SITE, figures
from tests.world.world import ADMIN, EVERYTHING, SETTINGS, World

RELEASE = Path(__file__).parent / "released/a562185"


@pytest.fixture(params=["sqlite", "postgres"])
def released(request, tmp_path):
    """Its [service] settings, and what the release showed of it."""
    dump = (RELEASE / f"{request.param}.sql").read_text()
    storage = {"state_dir": str(tmp_path)}
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "gridburst.db")) as connection:
            connection.executescript(dump)
    else:
        server, name = request.getfixturevalue("postgres_url"), f"old_{uuid.uuid4().hex}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        storage["database"] = server.replace("/postgres?", f"/{name}?")
        with psycopg.connect(storage["database"]) as connection:
            connection.execute(dump)
    shown = (RELEASE / f"{request.param}.json").read_text()
    return storage, json.loads(
        re.sub(r"( \d\d:\d\d):\d\d", r"\1", shown)
    )  # prose now has no seconds


def revision(storage):
    return Database(Service(**storage), migrate=False).revision()


def as_in(old, new):
    """Return `new` without the fields that have been added since `old`."""
    if isinstance(new, dict):
        return {name: as_in(old[name], new[name]) for name in old}
    if isinstance(new, list):
        return [as_in(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_every_figure_is_unchanged(released):
    storage, before = released
    world = World(storage, start=before["now"], **SITE)
    assert revision(storage) == latest_revision() != "0003"
    assert world.nodes() and world.pending()
    assert as_in(before["figures"], figures(world.site)) == before["figures"]
    with world.database.read() as session:
        days = session.scalars(select(LedgerRow.day).distinct()).all()
        assert [totals.agree_with_ledger(session, day) for day in days] == [True, True]


def test_nodes_of_the_release_are_seen_to_their_end(released):
    storage, before = released
    world = World(storage, start=before["now"], **SITE)  # in which EC2 has lost them all
    world.run_until(lambda: not world.nodes())
    assert (world.budget()["reserved"], world.violations) == (0, [])
    assert world.charged().total() == world.budget()["spent"]
    assert min(world.charged().values()) > 0


def test_a_look_shows_the_same_and_migrates_nothing(released):
    storage, before = released
    with look_at(Service(**storage)) as database:
        world = World(storage, database=database, start=before["now"], **SITE)
        assert as_in(before["figures"], figures(world.site)) == before["figures"]
    assert revision(storage) == "0003"


@pytest.mark.parametrize("command", ["plan", "doctor", "token list", "backup copy.db"])
def test_commands_that_change_nothing_do_not_migrate(released, tmp_path, command):
    storage, _ = released
    settings = SETTINGS | {"service": SETTINGS["service"] | storage, "cloud": {}}
    (tmp_path / "site.toml").write_text(tomli_w.dumps(settings))
    arguments = [sys.executable, "-m", "gridburst", *command.split(), "--config", "site.toml"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert "Traceback" not in done.stderr and "Usage" not in done.stderr
    assert revision(storage) == "0003"
    if command.startswith("backup") and "database" not in storage:
        assert revision({"database": f"sqlite:///{tmp_path}/copy.db"}) == "0003"


def test_released_jobs_are_found_by_name_and_new_ones_take_the_next_id(released):
    storage, before = released
    world, jobs = World(storage, start=before["now"], **SITE), before["figures"]["jobs"]
    found = find_jobs(world.database, ADMIN, Filter(search=jobs[0]["name"].upper()), EVERYTHING)
    assert found.items[0].id == jobs[0]["id"]
    assert any(job.hosts for job in found.items) and not any(job.plain for job in found.items)
    assert world.submit() == f"j{len(jobs) + 1}"
