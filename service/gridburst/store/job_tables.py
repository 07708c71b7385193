"""The tables of jobs and their tasks. A change here needs a migration."""

from typing import Any

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from gridburst.common.states import JobState
from gridburst.store.columns import Row, partial_index

_BYTEWISE = Text().with_variant(Text(collation="C"), "postgresql")  # so that a prefix is a range


class JobRow(Row):
    """A job that we submitted, or a *plain* one, which came by `qsub` and is only observed."""

    __tablename__ = "jobs"
    # `jobs.search` needs an index for each set of filters: one in order of id, and one by name.
    __table_args__ = (
        Index(None, "user", "idempotency_key", unique=True),
        Index(None, "user", "id"),
        Index(None, "state", "id"),
        Index(None, "user", "state", "id"),
        Index(None, "project", "id"),
        Index(None, "project", "state", "id"),
        Index(None, "user", "project", "id"),
        Index(None, "user", "name_key"),
        Index(None, "state", "name_key"),
        Index(None, "project", "name_key"),
        Index(None, "user", "state", "name_key"),
        Index(None, "user", "project", "name_key"),
        partial_index("listed_as IS NOT NULL", "listed_as", "grid_id", "user"),
        partial_index("number IS NOT NULL", "number"),
        partial_index("number IS NULL", "finished_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int | None]  # counts our own jobs; None for a plain one
    state: Mapped[JobState]
    reason: Mapped[str | None]
    user: Mapped[str]
    project: Mapped[str | None]  # that pays for it
    name: Mapped[str]
    name_key: Mapped[str | None] = mapped_column(_BYTEWISE, index=True)  # in lower case
    workdir: Mapped[str] = mapped_column(default="")
    cap: Mapped[int | None]
    plan: Mapped[int | None] = mapped_column(index=True)  # `plans.tables` adds its foreign key
    idempotency_key: Mapped[str | None]
    fingerprint: Mapped[str] = mapped_column(default="")
    submission: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)  # until it is queued
    understood: Mapped[dict[str, Any]]  # of a plain job, which of its `tasks` have been seen
    grid_id: Mapped[int | None] = mapped_column(index=True)
    watched: Mapped[bool] = mapped_column(index=True)  # it is our own, and its state may change
    listed_as: Mapped[str | None]  # it is plain, and its state may change; see `jobs.plain`
    in_queue: Mapped[dict[str, Any]]  # task lists by activity
    running_on: Mapped[dict[str, Any] | None]  # task lists by host
    hosts: Mapped[list[str] | None]  # that it has run on
    task_counts: Mapped[dict[str, int]]
    error: Mapped[str | None]
    submitted_at: Mapped[int]
    attempted_at: Mapped[int]  # of a plain job, when it was first seen
    resubmissions: Mapped[int] = mapped_column(default=0)
    missing_since: Mapped[int | None]  # when it was first looked for in the queue in vain
    cancelled_at: Mapped[int | None]
    finished_at: Mapped[int | None]

    @property
    def is_plain(self) -> bool:
        return self.number is None

    @property
    def is_live(self) -> bool:
        return self.watched or self.listed_as is not None

    @property
    def label(self) -> str:
        """Its id as shown. The letter keeps ours from being taken for Grid Engine's number."""
        return str(self.grid_id) if self.is_plain else f"j{self.number}"

    @property
    def subject(self) -> str:
        return f"job {self.label}"

    @property
    def plan_label(self) -> str | None:
        return f"p{self.plan}" if self.plan else None


class ResultRow(Row):
    """The latest run of a task. `cluster.tasks.Result` explains the fields."""

    __tablename__ = "results"

    job: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    task: Mapped[int] = mapped_column(primary_key=True)
    failure: Mapped[str | None]
    exit_status: Mapped[int | None]
    host: Mapped[str | None]
    conclusive: Mapped[bool]
    runtime: Mapped[int]


class InterruptionRow(Row):
    """A task, ours or a plain `qsub` one, that was running on a node when the node ended."""

    __tablename__ = "interruptions"

    grid_id: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[int] = mapped_column(primary_key=True)
    node: Mapped[str] = mapped_column(primary_key=True)  # which `retention` may have deleted
    at: Mapped[int]
    cause: Mapped[str]
    requeued: Mapped[bool]  # it runs again without being asked
    held: Mapped[bool] = mapped_column(default=False)  # it waits for its owner's `qrls`
    told: Mapped[bool] = mapped_column(default=False)  # its owner knows of the hold
    owner: Mapped[str | None]
    closed_at: Mapped[int | None] = mapped_column(index=True)  # when the task left the queue
