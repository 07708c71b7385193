"""Several payers for each node, what ran on it, warnings of low budgets, and fuller requests.

A live node's one payer becomes its one shareholder, and has been charged for all of the billing
period that it is in. An ended node's charges stand as they are.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
DAY = 86400
_COLUMNS: dict[str, dict[str, Any]] = {
    "site": {"usage_cursor": sa.JSON()},
    "nodes": {
        "shares": sa.JSON(),
        "unshared_from": INTEGER,
        "charged_until": INTEGER,
        "instance_type": sa.Text(),
        "zone": sa.Text(),
        "bid": INTEGER,
        "refunded": INTEGER,
        "joined_at": INTEGER,
    },
    "approvals": {
        "users": sa.JSON(),
        "projects": sa.JSON(),
        "likely_cost": INTEGER,
        "most_cost": INTEGER,
        "stopping": sa.JSON(),
        "stops_at": INTEGER,
    },
}


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_index("ix_nodes_unshared_from", "nodes", ["unshared_from"])
    op.create_table(
        "runs",
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("job", INTEGER, nullable=False),
        sa.Column("task", INTEGER, nullable=False),
        sa.Column("started_at", INTEGER, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("project", sa.Text()),
        sa.Column("slots", INTEGER, nullable=False),
        sa.Column("accounted_start", INTEGER),
        sa.Column("ended_at", INTEGER),
        sa.PrimaryKeyConstraint("node", "job", "task", "started_at", name="pk_runs"),
    )
    op.create_index("ix_runs_job_task", "runs", ["job", "task"])
    op.create_index("ix_runs_ended_at", "runs", ["ended_at"])
    op.create_table(
        "warnings",
        sa.Column("period", INTEGER, nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("limit", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("period", "scope", name="pk_warnings"),
    )
    _give_shares()


def _give_shares() -> None:
    names = (
        "id payer_job payer_user payer_project launched_at billing_seconds lease_until told_until "
        "settled_until ended_at unshared_from charged_until joined_at"
    )
    nodes = sa.table("nodes", *map(sa.column, names.split()), sa.column("shares", sa.JSON()))
    connection = op.get_bind()
    for row in connection.execute(sa.select(nodes).where(nodes.c.ended_at.is_(None))).all():
        payer = [row.payer_job, row.payer_user, row.payer_project]
        ran = row.settled_until - row.launched_at
        billed = max(ran + -ran % row.billing_seconds, 60 if row.billing_seconds == 1 else 0)
        changes = nodes.update().values(
            shares=[[payer, max(row.lease_until, row.told_until)]],
            unshared_from=row.settled_until - row.settled_until % DAY,
            charged_until=row.launched_at + billed if ran else None,
            joined_at=row.launched_at,
        )
        connection.execute(changes.where(nodes.c.id == row.id))
