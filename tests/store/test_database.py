import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from gridburst import optional
from gridburst.budget.ledger import Ledger
from gridburst.common.billing import Payer
from gridburst.common.errors import Invalid
from gridburst.common.settings import Service
from gridburst.store.columns import Row
from gridburst.store.database import Database, live_nodes
from gridburst.store.tables import LedgerRow
from tests.world.world import HOURLY, NOON, World

pytestmark = pytest.mark.sql_matters


def test_the_migrations_build_the_tables_that_the_code_expects(world):
    assert optional.modules("gridburst.{}.tables")
    with world.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Row.metadata) == []


def test_a_database_from_a_newer_version_is_refused(database):
    def set_version(version):
        with database.write() as session:
            session.execute(text(f"UPDATE alembic_version SET version_num = {version}"))

    set_version("'9' || version_num")
    with pytest.raises(Invalid, match="A newer Gridburst"):
        Database(Service(database=str(database.engine.url)))
    set_version("substr(version_num, 2)")


def test_the_ledger_refuses_an_overspend_whatever_was_decided(new_world):
    world = new_world(budget={"cap": "2", "users": {"ann": {"cap": "1"}}}, pool=[HOURLY])
    world.grid.qsub()
    world.tick()
    with world.database.write() as session:
        ledger, (node,) = Ledger(session, world.settings.budget, NOON), live_nodes(session)
        assert not ledger.lease(node, NOON + 7201, {})
        assert ledger.lease(node, NOON + 7200, {Payer(1, "bob"): NOON + 7200})
        assert not ledger.lease(node, NOON + 7200, {Payer(2, "ann"): NOON + 3601})
        assert ledger.lease(node, NOON + 7200, {Payer(2, "ann"): NOON + 3600})


def test_the_ledger_only_grows(world):
    def entries():
        with world.database.read() as session:
            return session.execute(select(LedgerRow.__table__).order_by(LedgerRow.id)).all()

    world.grid.qsub()
    world.run(120)
    early = entries()
    world.run_until(world.settled)
    assert 0 < len(early) < len(entries())
    assert entries()[: len(early)] == early


def test_a_lock_has_one_holder(world):
    with world.database.lock("x", wait=False) as first, world.database.lock("x", False) as second:
        assert (first, second) == (True, False)
    with world.database.lock("x", wait=True) as later:
        assert later


def test_a_backup_is_whole_private_and_overwrites_nothing(tmp_path):
    world, copy = World({"state_dir": str(tmp_path / "live")}), tmp_path / "copy.db"
    world.grid.qsub()
    world.tick()
    with world.database.write():  # a writer is at work meanwhile
        world.database.backup(copy)
    with Database(Service(database=f"sqlite:///{copy}")).read() as session:
        assert len(live_nodes(session)) == 1
    assert copy.stat().st_mode & 0o077 == 0
    with pytest.raises(Invalid, match="exists"):
        world.database.backup(copy)
