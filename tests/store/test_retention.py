"""Old records are pruned, and no total of money changes."""

import csv
import io
import re
from datetime import date

import pytest
from sqlalchemy import event, func, select

from gridburst.autoscaler.operations import past
from gridburst.budget import operations as budgets
from gridburst.budget import totals
from gridburst.common.billing import midnight
from gridburst.common.units import DAY, HOUR
from gridburst.store import retention
from gridburst.store.job_tables import InterruptionRow
from gridburst.store.tables import EventRow, LedgerRow, NodeRow, SampleRow
from tests.api.clients import client_of
from tests.world.world import ADMIN, NOON

pytestmark = pytest.mark.sql_matters
EVER = budgets.Days(since=date(2026, 1, 1))
PAST_RETENTION = 401 * DAY


@pytest.fixture
def used(world):
    """Two users' jobs have run, and one lost its first node."""
    world.submit(runtime=900, rerun=True)
    world.grid.qsub(slots=2, runtime=600, owner="nobody", project="maps", rerun=True)
    world.run(300)
    world.ec2.end(world.ec2.running()[0], "Server.InternalError")
    world.run_until(world.settled)
    world.run(HOUR)
    return world


def skip(world, seconds):
    world.now += seconds
    world.tick()
    assert world.status().alarms == []


def rows(world, table):
    with world.database.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def money(world):
    export = csv.DictReader(io.StringIO(budgets.ledger_csv(world.site, ADMIN, EVER)))
    return (
        [world.charged(by, days=EVER) for by in ("user", "project", "job")],
        sorted((row["node"], row["user"], row["job"], row["cost"]) for row in export),
        world.job("j1").cost,
    )


def test_a_week_after_its_end_a_nodes_entries_are_summed(used):
    before, entries = money(used), rows(used, LedgerRow)
    skip(used, 6 * DAY)
    assert rows(used, LedgerRow) == entries
    skip(used, 2 * DAY)
    assert 0 < rows(used, LedgerRow) < entries / 2
    assert money(used) == before
    with used.database.read() as session:
        assert totals.agree_with_ledger(session, midnight(NOON))


def test_past_the_retention_nodes_and_events_go_and_the_money_stays(used):
    before, node = money(used), used.nodes(ended_too=True)[0].id
    assert rows(used, InterruptionRow) and all(before)
    skip(used, 399 * DAY)
    assert len(used.nodes(ended_too=True)) == 3 and used.events()
    skip(used, 2 * DAY)
    assert [rows(used, each) for each in (NodeRow, EventRow, LedgerRow)] == [0, 0, 0]
    assert money(used) == before and rows(used, InterruptionRow)
    admin = client_of(used, ADMIN)
    assert admin.get(f"/nodes/{node}").status_code == 404
    for page in ("/", "/jobs/j1", "/nodes?all=true", "/spend?since=2026-01-01"):
        assert admin.get(page).status_code == 200


def test_a_node_stays_while_a_job_that_it_cut_short_is_held(world):
    world.grid.qsub(runtime=900)
    world.run(300)
    world.ec2.end(world.ec2.running()[0], "Server.InternalError")
    world.run(HOUR)
    skip(world, PAST_RETENTION)
    assert rows(world, NodeRow) == rows(world, InterruptionRow) == 1


def test_a_backlog_is_pruned_a_part_at_each_tick(used, monkeypatch):
    monkeypatch.setattr(retention, "MOST_NODES", 1)
    skip(used, PAST_RETENTION)
    assert rows(used, NodeRow) == 2
    used.run(180)
    assert rows(used, NodeRow) == 0


def test_after_a_day_samples_are_thinned_and_keep_their_peaks(used):
    assert rows(used, SampleRow) > 60
    skip(used, 2 * DAY)
    assert rows(used, SampleRow) <= 5
    assert max(each.nodes for each in past(used.site, 7 * DAY)) == 2


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_no_query_of_a_tick_or_a_page_reads_all_of_a_table_that_grows(new_world):
    world, queries = new_world(budget={"users": {"*": {"cap": 50}}}), {}

    def note(connection, cursor, statement, parameters, context, is_many):
        if statement.startswith("SELECT"):
            queries[statement] = parameters

    world.tick()  # has this hour's audit, which does read a day of the ledger
    event.listen(engine := world.database.engine, "before_cursor_execute", note)
    world.submit(cap=10**7)
    world.grid.qsub()
    world.run_until(world.settled)
    for page in ("/", "/nodes", "/spend", "/metrics"):
        client_of(world, ADMIN).get(page).raise_for_status()
    event.remove(engine, "before_cursor_execute", note)
    whole = re.compile(
        r"SCAN (ledger|balances|node_balances|nodes|events)\b(?! USING .*ix_nodes_number_)"
        r"|INDEX ix_ledger_day "
    )
    with engine.connect() as connection:
        explain = connection.exec_driver_sql
        plans = {q: explain(f"EXPLAIN QUERY PLAN {q}", given).all() for q, given in queries.items()}
    steps = [(query, step.detail) for query, plan in plans.items() for step in plan]
    assert [(query[-150:], step) for query, step in steps if whole.search(step)] == []


def test_a_day_that_a_deleted_node_had_only_reserved_passes_the_audit(world):
    world.grid.qsub(h_rt=2 * DAY)
    world.run_until(world.settled)
    world.run(HOUR)
    skip(world, PAST_RETENTION)
    with world.database.read() as session:
        assert not rows(world, NodeRow) and totals.agree_with_ledger(session, midnight(NOON) + DAY)
