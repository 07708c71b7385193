"""Surveys and trainings."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "workloads",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("out", sa.Text(), nullable=False),
        sa.Column("plan", INTEGER, nullable=True),
        sa.Column("cap", INTEGER, nullable=True),
        sa.Column("jobs", sa.JSON(), nullable=False),
        sa.Column("to_submit", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("stopped_because", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["plan"], ["plans.id"], name=op.f("fk_workloads_plan"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_workloads")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_workloads_user"), "workloads", ["user"])
    op.create_index(op.f("ix_workloads_plan"), "workloads", ["plan"])
