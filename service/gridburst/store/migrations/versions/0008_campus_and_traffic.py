"""What nodes are told of the campus, and what they report: boot times and traffic."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_COLUMNS: dict[str, dict[str, Any]] = {
    "site": {
        "boot_times": sa.JSON(),
        "campus": sa.JSON(),
        "campus_version": INTEGER,
        "lacking_users": sa.JSON(),
        "lacking_epoch": INTEGER,
    },
    "nodes": {
        "boot_seconds": INTEGER,
        "busy_at": INTEGER,
        "campus_version": INTEGER,
        "lacking_users": sa.JSON(),
        "sent_bytes": INTEGER,
        "counted_bytes": INTEGER,
    },
}


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_table(
        "traffic",
        sa.Column("day", INTEGER, nullable=False),
        sa.Column("job", INTEGER, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("bytes", INTEGER, nullable=False),
        sa.PrimaryKeyConstraint("day", "job", "user", "project", name="pk_traffic"),
    )
