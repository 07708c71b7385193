"""Nodes that are launched together, and what finding and pruning old nodes needs."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("site", sa.Column("launches_empty_at", sa.Double()))
    op.add_column("site", sa.Column("shows_sources", sa.JSON()))
    op.add_column("site", sa.Column("histograms", sa.JSON()))
    op.add_column("site", sa.Column("pruned_at", INTEGER))
    op.add_column("site", sa.Column("tick_wanted_after", INTEGER))
    op.add_column("rests", sa.Column("most_nodes", INTEGER))
    op.add_column("nodes", sa.Column("batch", sa.Text()))
    op.add_column(
        "nodes", sa.Column("is_summed", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for table, *columns in (
        ("nodes", "host"),
        ("nodes", "secret_hash"),
        ("nodes", "is_summed", "ended_at"),
        ("ledger", "node"),
    ):
        op.create_index("_".join(("ix", table, *columns)), table, columns)
    for table, first, second in (
        ("ledger", "day", "scope"),
        ("nodes", "number", "host_left"),
        ("nodes", "number", "unshared_from"),
    ):
        name, is_set = f"ix_{table}_{first}_{second}", sa.text(f"{second} IS NOT NULL")
        op.create_index(name, table, [first, second], sqlite_where=is_set, postgresql_where=is_set)
    for column in ("host_left", "unshared_from"):
        op.drop_index(f"ix_nodes_{column}", "nodes")
    with op.batch_alter_table("interruptions") as interruptions:
        interruptions.drop_constraint("fk_interruptions_node", type_="foreignkey")
