"""List and search jobs, at a cost that does not grow with the number that are stored."""

import re
import sys
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field
from sqlalchemy import ColumnElement, and_, func, or_, select, union_all
from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.common.states import JobState
from gridburst.jobs.operations import Job, views
from gridburst.store.database import Database
from gridburst.store.job_tables import JobRow
from gridburst.store.paging import Page, Window
from gridburst.store.tables import NodeBalanceRow, NodeRow, RunRow

MOST_COUNTED = 10_000

Source = Literal["qsub", "gridburst"]


@dataclass(frozen=True, slots=True)
class Filter:
    state: JobState | None = None
    user: str | None = None
    project: str | None = None
    source: Source | None = None
    search: str | None = None


class Jobs(Page[Job]):
    total: int = Field(description="how many match, counted up to 10,000")
    total_is_exact: bool
    is_recent_only: bool = Field(description="a search that begins with `*` left older jobs out")


def find_jobs(database: Database, caller: Caller, wanted: Filter, window: Window) -> Jobs:
    """List the newest first. A member's list holds only their own."""
    with database.read() as session:
        recent = _recent_only(session, caller, wanted)
        # Unordered, the database is free to start from the index that leaves the fewest rows.
        matches = select(JobRow.id).where(*recent, *_conditions(caller, wanted))
        some = matches.limit(MOST_COUNTED + 1).subquery()
        total = session.scalar(select(func.count()).select_from(some)) or 0
        is_exact = total <= MOST_COUNTED
        if is_exact and wanted.search:
            ids = select(some.c.id).order_by(some.c.id.desc())
        else:  # so many match that a walk from the newest soon fills a page
            ids = select(JobRow.id).where(*_conditions(caller, wanted, walking=True))
            ids = ids.order_by(JobRow.id.desc())
        ids = ids.limit(window.limit + 1).offset(window.offset)
        page = _page(session, JobRow.id.in_(ids)) if total else []
    return Jobs(
        **dict(window.page(page, lambda job: job)),
        total=min(total, MOST_COUNTED),
        total_is_exact=is_exact,
        is_recent_only=bool(recent),
    )


def jobs_on_node(database: Database, caller: Caller, node: str, window: Window) -> Page[Job]:
    """List the jobs that run on a node, or that have paid for a part of it."""
    paid = select(NodeBalanceRow.job, NodeBalanceRow.user).filter_by(node=node)
    ran = select(RunRow.job, RunRow.user).filter_by(node=node)
    with database.read() as session:
        row = session.get_one(NodeRow, node)
        there = session.execute(paid.where(NodeBalanceRow.spent != 0).union(ran))
        own = {(job, user) for job, user in there if caller.is_admin or user == caller.user}
        numbers = sorted({job for job, _ in own})[-MOST_COUNTED:]
        numbered = select(JobRow).where(JobRow.grid_id.in_(numbers)).order_by(JobRow.id.desc())
        ids = [
            job.id
            for job in session.scalars(numbered)
            if (job.grid_id, job.user) in own and _overlaps(job, row)
        ]
        chosen = ids[window.offset : window.offset + window.limit + 1]
        return window.page(_page(session, JobRow.id.in_(chosen)), lambda job: job)


def _recent_only(session: Session, caller: Caller, wanted: Filter) -> list[ColumnElement[bool]]:
    """No index finds a part of a name, so limit that to the latest jobs that pass the filters."""
    if not (wanted.search or "").lstrip().startswith("*"):
        return []
    filtered = select(JobRow.id).where(*_conditions(caller, replace(wanted, search=None)))
    too_old = session.scalar(filtered.order_by(JobRow.id.desc()).offset(MOST_COUNTED).limit(1))
    return [JobRow.id > too_old] if too_old else []


def _overlaps(job: JobRow, node: NodeRow) -> bool:
    """Tell apart jobs that had one number at different times."""
    began_in_time = job.submitted_at <= (node.ended_at or job.submitted_at)
    return began_in_time and (job.finished_at or node.launched_at) >= node.launched_at


def _page(session: Session, chosen: ColumnElement[bool]) -> list[Job]:
    rows = session.scalars(select(JobRow).where(chosen).order_by(JobRow.id.desc()))
    return views(session, rows.all())


def _conditions(caller: Caller, wanted: Filter, walking: bool = False) -> list[ColumnElement[bool]]:
    equal = {JobRow.state: wanted.state, JobRow.user: wanted.user, JobRow.project: wanted.project}
    conditions = [column == value for column, value in equal.items() if value]
    if not caller.is_admin:
        conditions.append(JobRow.user == caller.user)
    if wanted.source:
        is_plain = JobRow.number.is_(None)
        conditions.append(is_plain if wanted.source == "qsub" else ~is_plain)
    if text := (wanted.search or "").strip().lower():
        conditions.append(_matching(text, walking))
    return conditions


def _matching(text: str, walking: bool) -> ColumnElement[bool]:
    """Match either number, or the start of the name, in which `*` stands for any text."""
    pattern = re.sub(r"[%_/]", r"/\g<0>", text).replace("*", "%")
    named: ColumnElement[bool] = JobRow.name_key.like(f"{pattern}%", escape="/")
    if (start := text.partition("*")[0]) and not walking:
        in_range = and_(JobRow.name_key >= start, JobRow.name_key < start + chr(sys.maxunicode))
        named = in_range if start == text else and_(in_range, named)
    if not (number := re.fullmatch(r"(j?)([0-9]{1,15})", text)):
        return named
    columns = [JobRow.number] if number[1] else [JobRow.number, JobRow.grid_id]
    ways = [named, *(column == int(number[2]) for column in columns)]
    if walking:
        return or_(*ways)
    # Given an OR beside another filter, SQLite would scan that filter's rows.
    return JobRow.id.in_(union_all(*(select(JobRow.id).where(each) for each in ways)))
