"""Orders that are safe to send twice, sales by offer, and bids that were refunded."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("market_orders", sa.Column("idempotency_key", sa.Text()))
    op.add_column("market_orders", sa.Column("fingerprint", sa.Text()))
    op.create_index(
        op.f("ix_market_orders_user_idempotency_key"),
        "market_orders",
        ["user", "idempotency_key"],
        unique=True,
    )
    op.create_index(op.f("ix_market_trades_sell"), "market_trades", ["sell"])
    op.execute(
        "UPDATE market_orders SET state = 'refunded', reason = 'it pays nothing' "
        "WHERE state = 'won' AND id NOT IN "
        "(SELECT \"order\" FROM market_contracts WHERE state != 'refunded')"
    )
