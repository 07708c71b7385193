"""Running balances, the health of pools, held interruptions, and one place in accounting."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

SPENT = "SUM(CASE WHEN entry = 'settle' THEN amount ELSE 0 END)"
RESERVED = "SUM(CASE WHEN entry = 'reserve' THEN amount ELSE -amount END)"


def upgrade() -> None:
    _add_columns()
    _sum_the_ledger()
    _keep_the_place_in_accounting()
    op.create_table(
        "pools",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("image", sa.Text(), nullable=False),
        sa.Column("proven", sa.Boolean(), nullable=False),
        sa.Column("useless_nodes", INTEGER, nullable=False),
        sa.Column("cause", sa.Text(), nullable=True),
        sa.Column("incident", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_pools")),
    )
    # A cancelled job's task now counts as failed if its result is conclusive.
    op.execute(
        """
        UPDATE results SET conclusive = FALSE
        WHERE job IN (SELECT id FROM jobs WHERE cancelled_at IS NOT NULL)
        AND (failure = 'killed' OR failure LIKE 'killed by%' OR failure LIKE 'it was deleted%')
        """
    )


def _add_columns() -> None:
    optional: dict[str, dict[str, Any]] = {
        "site": {
            "accounting": sa.JSON(none_as_null=True),
            "accounting_read_at": INTEGER,
            "audited_at": INTEGER,
        },
        "nodes": {
            "image": sa.Text(),
            "worth": sa.String(32),
            "retire_margin": INTEGER,
            "host_left": sa.Text(),
        },
        "approvals": {"left_jobs": sa.JSON()},
        "interruptions": {"owner": sa.Text(), "closed_at": INTEGER},
    }
    for table, columns in optional.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind, nullable=True))
    for name in ("held", "told"):
        flag = sa.Column[bool](name, sa.Boolean(), nullable=False, server_default=sa.false())
        op.add_column("interruptions", flag)
    op.add_column("jobs", sa.Column("resubmissions", INTEGER, nullable=False, server_default="0"))
    op.create_index(op.f("ix_nodes_host_left"), "nodes", ["host_left"])
    op.create_index(op.f("ix_interruptions_closed_at"), "interruptions", ["closed_at"])


def _sum_the_ledger() -> None:
    op.create_table(
        "balances",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("day", INTEGER, nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        *(sa.Column(name, INTEGER, nullable=False) for name in ("spent", "reserved", "booked")),
        sa.PrimaryKeyConstraint("scope", "day", "project", name=op.f("pk_balances")),
    )
    op.create_table(
        "node_balances",
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("day", INTEGER, nullable=False),
        sa.Column("job", INTEGER, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        *(
            sa.Column(name, INTEGER, nullable=False)
            for name in ("spent", "reserved", "first_at", "last_at")
        ),
        sa.PrimaryKeyConstraint(
            "node", "day", "job", "user", "project", name=op.f("pk_node_balances")
        ),
    )
    op.execute(
        f"""
        INSERT INTO node_balances
        SELECT node, day, COALESCE(job, 0), COALESCE("user", ''), COALESCE(project, ''),
               {SPENT}, {RESERVED}, MIN(at), MAX(at)
        FROM ledger WHERE node IS NOT NULL GROUP BY 1, 2, 3, 4, 5
        """
    )
    postings = f"""
        SELECT day, "user", project, spent, reserved, 0 AS booked FROM node_balances
        UNION ALL
        SELECT day, COALESCE("user", ''), COALESCE(project, ''), 0, {RESERVED}, {RESERVED}
        FROM ledger WHERE node IS NULL AND entry <> 'grant' GROUP BY 1, 2, 3
    """
    for scope, part, which in (
        ("'site'", "''", "TRUE"),
        ("'project:' || project", "''", "project <> ''"),
        ("'user:' || \"user\"", "project", "TRUE"),
    ):
        op.execute(
            f"""
            INSERT INTO balances
            SELECT {scope}, day, {part}, SUM(spent), SUM(reserved), SUM(booked)
            FROM ({postings}) AS postings WHERE {which} GROUP BY 1, 2, 3
            """
        )
    op.create_index(op.f("ix_balances_day"), "balances", ["day"])
    op.create_index(op.f("ix_node_balances_day"), "node_balances", ["day"])
    op.create_index(op.f("ix_node_balances_job"), "node_balances", ["job"])
    op.drop_index("ix_ledger_job", "ledger")
    op.drop_index("ix_ledger_node", "ledger")
    has_scope = sa.text("scope IS NOT NULL")
    op.create_index(
        op.f("ix_ledger_scope_day"),
        "ledger",
        ["scope", "day"],
        sqlite_where=has_scope,
        postgresql_where=has_scope,
    )


def _keep_the_place_in_accounting() -> None:
    """Each job had its own. The earliest serves them all."""
    earliest = sa.text("SELECT MIN(accounting_offset), MIN(submitted_at) FROM jobs WHERE watched")
    offset, since = op.get_bind().execute(earliest).one()
    if offset is not None:
        cursor = {"offset": offset, "last_line": "", "modified_ns": since * 10**9}
        site = sa.table("site", sa.column("accounting", sa.JSON()))
        op.execute(site.update().values(accounting=cursor))
    # Not as a batch, which would copy the table while others refer to it.
    op.execute("ALTER TABLE jobs DROP COLUMN accounting_offset")
