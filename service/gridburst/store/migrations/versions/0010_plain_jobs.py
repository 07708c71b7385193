"""Plain `qsub` jobs beside our own, where each job ran, and what jobs are searched by."""

from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOST_HOSTS = 100
_COLUMNS: dict[str, Any] = {
    "number": INTEGER,
    "project": sa.Text(),
    "name_key": sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
    "listed_as": sa.Text(),
    "running_on": sa.JSON(),
    "hosts": sa.JSON(),
}
_INDEXES = {
    ("name_key",): None,
    ("user", "name_key"): None,
    ("state", "name_key"): None,
    ("user", "state", "name_key"): None,
    ("project", "name_key"): None,
    ("user", "project", "name_key"): None,
    ("user", "project", "id"): None,
    ("project", "id"): None,
    ("project", "state", "id"): None,
    ("listed_as", "grid_id", "user"): sa.text("listed_as IS NOT NULL"),
    ("number",): sa.text("number IS NOT NULL"),
    ("finished_at",): sa.text("number IS NULL"),
}


def upgrade() -> None:
    op.add_column("site", sa.Column("plain_cursor", sa.JSON()))
    for name, kind in _COLUMNS.items():
        op.add_column("jobs", sa.Column(name, kind))
    _fill_in()
    for columns, where in _INDEXES.items():
        name = "_".join(("ix_jobs", *columns))
        op.create_index(name, "jobs", list(columns), sqlite_where=where, postgresql_where=where)


def _fill_in() -> None:
    kinds: dict[str, Any] = _COLUMNS | {"id": INTEGER, "name": sa.Text(), "understood": sa.JSON()}
    jobs = sa.table("jobs", *(sa.column(name, kind) for name, kind in kinds.items()))
    project = jobs.c.understood["placement"]["project"].as_string()
    op.execute(
        jobs.update().values(number=jobs.c.id, name_key=sa.func.lower(jobs.c.name), project=project)
    )
    ran_on = op.get_bind().execute(
        sa.text("SELECT DISTINCT job, host FROM results WHERE host <> '' ORDER BY job")
    )
    changes = [
        {"job": job, "hosts": sorted({host.partition(".")[0] for _, host in rows})[:MOST_HOSTS]}
        for job, rows in groupby(ran_on, lambda row: row.job)
    ]
    if changes:
        op.get_bind().execute(jobs.update().where(jobs.c.id == sa.bindparam("job")), changes)
