"""The market's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.types import TypeEngine

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TEXT, ENUM, JSON = sa.Text(), sa.String(32), sa.JSON()


def upgrade() -> None:
    op.add_column("nodes", sa.Column("booking", INTEGER))
    op.create_table(
        "market_projects",
        sa.Column("name", TEXT, primary_key=True),
        *_required(slots=INTEGER, traders=JSON),
    )
    op.create_table(
        "market_credits",
        sa.Column("id", INTEGER, primary_key=True),
        *_required(at=INTEGER, project=TEXT, available=INTEGER, escrowed=INTEGER, cause=TEXT),
    )
    op.create_table(
        "market_orders",
        sa.Column("id", INTEGER, primary_key=True),
        *_required(state=ENUM, side=ENUM, market=ENUM, project=TEXT, user=TEXT, items=JSON),
        *_required(placed_at=INTEGER, expires_at=INTEGER),
        sa.Column("reason", TEXT),
        sa.Column("value", INTEGER),
        sa.Column("price", INTEGER),
    )
    op.create_table(
        "market_contracts",
        sa.Column("id", INTEGER, primary_key=True),
        sa.Column("order", INTEGER, sa.ForeignKey("market_orders.id"), nullable=False),
        *_required(state=ENUM, project=TEXT, service=TEXT, slots=INTEGER, amount=INTEGER),
        *_required(start=INTEGER, end=INTEGER, retry_at=INTEGER),
        *_required(nodes=INTEGER, hold=JSON, holds=INTEGER),
        sa.Column("reason", TEXT),
        sa.Column("reservation", INTEGER),
        sa.Column("impaired_since", INTEGER),
    )
    op.create_table(
        "market_trades",
        sa.Column("id", INTEGER, primary_key=True),
        sa.Column("contract", INTEGER, sa.ForeignKey("market_contracts.id"), nullable=False),
        sa.Column("sell", INTEGER, sa.ForeignKey("market_orders.id")),
        *_required(seller=TEXT, market=ENUM, slots=INTEGER, amount=INTEGER),
        *_required(start=INTEGER, end=INTEGER),
    )
    for table, columns in {
        "nodes": ("booking",),
        "market_credits": ("project",),
        "market_orders": ("state", "project", "placed_at"),
        "market_contracts": ("state", "order", "end"),
        "market_trades": ("contract", "end"),
    }.items():
        for column in columns:
            op.create_index(op.f(f"ix_{table}_{column}"), table, [column])


def _required(**kinds: TypeEngine[Any]) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]
