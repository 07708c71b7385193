import sqlite3
from contextlib import closing

from sqlalchemy import select

from gridburst.common.settings import Service
from gridburst.market.tables import OrderRow
from gridburst.store.database import Database
from tests.store.test_upgrades import RELEASE

BID = """INSERT INTO market_orders
(id, state, side, market, project, user, items, placed_at, expires_at)
VALUES (?, 'won', 'buy', 'spot', 'genomics', 'ann', '[]', 0, 0)"""
CONTRACT = """INSERT INTO market_contracts
("order", state, project, service, slots, start, "end", amount, retry_at, nodes, hold, holds)
VALUES (?, ?, 'genomics', 'local', 1, 0, 1, 5, 0, 0, '{}', 0)"""


def test_a_stored_bid_with_no_contract_left_becomes_refunded(tmp_path):
    with closing(sqlite3.connect(tmp_path / "gridburst.db")) as stored, stored:
        stored.executescript((RELEASE / "sqlite.sql").read_text())
        stored.executemany(BID, [(1,), (2,)])
        stored.executemany(CONTRACT, [(1, "refunded"), (2, "refunded"), (2, "fulfilled")])
    with Database(Service(state_dir=tmp_path)).read() as session:
        states = session.scalars(select(OrderRow.state).order_by(OrderRow.id)).all()
    assert states == ["refunded", "won"]
