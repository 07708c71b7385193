"""Grid Engine, as the rest of the service uses it."""

import fnmatch
import os
import pwd
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from typing import NamedTuple

from gridburst.cluster.queue import Activity, Queue, Request
from gridburst.cluster.tasks import TaskId, Tasks
from gridburst.common.errors import NotFound, Unavailable
from gridburst.common.settings import Settings
from gridburst.grid.accounting import Record, records_after
from gridburst.grid.accounting_files import Cursor, end_of
from gridburst.grid.cell import Cell
from gridburst.grid.configuration import tight_environments
from gridburst.grid.helpers import Helpers, channel_to, unix_account
from gridburst.grid.hosts import Hosts
from gridburst.grid.permits import Permits
from gridburst.grid.reader import QueueReader
from gridburst.grid.reservations import Reservations
from gridburst.grid.script import Submission, Understood
from gridburst.grid.status_files import is_for_bourne_shell, status_file, with_status_file

MAX_OUTPUT_BYTES = 1024 * 1024

_ANY_REFUSAL = ("",)
_INTERACTIVE = ("is a qsh, qlogin, qrsh", "Pushed rescheduling")
_ACTIVITIES = {
    "queued_active": Activity.QUEUED,
    "system_on_hold": Activity.HELD,
    "user_on_hold": Activity.HELD,
    "user_system_on_hold": Activity.HELD,
    "failed": Activity.ERROR,
}


class Part(NamedTuple):
    """Some bytes of a file."""

    content: bytes
    offset: int
    file_size: int

    @property
    def end(self) -> int:
        return self.offset + len(self.content)


class GridEngine:
    def __init__(self, settings: Settings) -> None:
        self._cell = Cell(settings.grid)
        self.permits = Permits(self._cell)
        self.configure(settings)
        self.helpers = Helpers(partial(channel_to, self._cell))
        self._own_user = pwd.getpwuid(os.getuid()).pw_name

    def configure(self, settings: Settings) -> None:
        """Take up new settings for the same cell."""
        self._reader = QueueReader(self._cell, settings)
        self.hosts = Hosts(self._cell, settings.local_only)
        self.reservations = Reservations(self._cell, settings.node_queues)

    def close(self) -> None:
        self.helpers.close()

    def read_queue(self, planned: Collection[Request] = ()) -> Queue:
        return self._reader.read(planned)

    def read_listing(self) -> Queue:
        """Return what runs where and what waits. It is cheaper than `read_queue`."""
        return self._reader.listing()

    def poll(self, tasks: Sequence[TaskId]) -> dict[TaskId, Activity]:
        """Ask DRMAA about our own tasks. Those that have left the queue are not in the answer."""
        ids = {_task_spec(task): task for task in tasks}
        states = self.helpers.call(self._own_user, "status", ids=list(ids)) if ids else {}
        return {ids[id_]: _ACTIVITIES.get(state, Activity.RUNNING) for id_, state in states.items()}

    def verify(self, user: str, submission: Submission) -> Understood:
        understood = Understood(**self.helpers.call(user, "verify", **asdict(submission)))
        if (
            self._cell.flavour.zeroes_tight_status
            and (asked := understood.request(user, {}).environment)
            and fnmatch.filter(tight_environments(self._cell), asked)
            and is_for_bourne_shell(submission.script, understood.shell)
        ):
            return replace(understood, status_prefix=f".gridburst-{submission.key}.")
        return understood

    def submit(self, user: str, submission: Submission, understood: Understood) -> int:
        options = {"native_options": understood.native_options, "tasks": understood.tasks}
        by_qsub = not self._cell.flavour.drmaa_keeps_errors
        if prefix := understood.status_prefix:
            submission = replace(submission, script=with_status_file(submission.script, prefix))
        return int(
            self.helpers.call(user, "submit", by_qsub=by_qsub, **options, **asdict(submission))
        )

    def cancel(self, user: str, job: int) -> None:
        self.helpers.call(user, "cancel", job=job)

    def read_output(
        self,
        user: str,
        job: Understood,
        task: TaskId,
        host: str,
        stream: str,
        offset: int,
        limit: int,
    ) -> Part:
        variables = {
            "HOME": unix_account(user).pw_dir,
            "USER": user,
            "JOB_ID": str(task[0]),
            "JOB_NAME": job.name,
            "TASK_ID": str(task[1] or "undefined"),
            "HOSTNAME": host,
        }
        path, name = job.output_path(stream, variables)
        return self._read(user, path=path, name_if_folder=name, offset=offset, limit=limit)

    def read_file(self, user: str, path: str, limit: int) -> bytes:
        return self._read(user, path=path, name_if_folder="", offset=0, limit=limit).content

    def read_status_file(self, user: str, job: Understood, task: int) -> int | None:
        """Return the exit status that a task has written, if it has."""
        with suppress(NotFound):
            text = self.read_file(user, status_file(job.directory, str(job.status_prefix), task), 8)
            return int(text) if re.fullmatch(rb"\d{1,3}\n", text) else None
        return None

    def remove_status_files(self, user: str, job: Understood) -> None:
        self.helpers.call(user, "remove", folder=job.directory, pattern=f"{job.status_prefix}*")

    def file_size(self, user: str, path: str) -> int:
        return int(self.helpers.call(user, "size", path=path))

    def make_folder(self, user: str, path: str) -> None:
        self.helpers.call(user, "make_folder", path=path)

    def carries_key(self, job: int, key: str) -> bool:
        """Whether a job in the queue is the one that was submitted under this key."""
        return any(f"gridburst-{key}-" in path for path in self._details(job, "script_file"))

    def error_reason(self, job: int) -> str | None:
        reasons = self._details(job, r"error reason +\d+")
        return re.sub(r"^.*?\]: (error: )?", "", reasons[0]) if reasons else None

    def configuration(self) -> dict[str, str]:
        """Return the cell's global configuration, as sge_conf(5) defines it."""
        return self._cell.show("-sconf")

    def clear_error(self, job: int) -> None:
        self._cell.run("qmod", "-cj", str(job), harmless=("cleared error state",))

    def accounting_end(self, back_bytes: int = 0) -> Cursor | None:
        return end_of(self._cell.accounting_file, back_bytes)

    def accounting_after(self, cursor: Cursor) -> Iterator[Record]:
        records = records_after(self._cell.accounting_file, cursor)
        return self._doubting(records) if self._cell.flavour.zeroes_tight_status else records

    def _doubting(self, records: Iterable[Record]) -> Iterator[Record]:
        """Drop the exit status 0 of each job that may have been tightly integrated."""
        tight = cache(lambda: tight_environments(self._cell))
        for record in records:
            asked = record.environment if record.result.exit_status == 0 else None
            if asked and fnmatch.filter(tight(), asked):
                yield replace(record, result=replace(record.result, exit_status=None))
            else:
                yield record

    def limit_tasks(self, job: int, at_once: int) -> None:
        self._cell.run("qalter", "-tc", str(at_once), str(job), harmless=("does not exist",))
        self._reader.note_task_limit(job, at_once)

    def set_resources(self, jobs: Iterable[int], resources: Iterable[tuple[str, str]]) -> None:
        """Replace the jobs' hard requests."""
        listed = ",".join(f"{name}={value}" for name, value in resources)
        self._cell.run("qalter", "-l", listed, *map(str, jobs), harmless=("does not exist",))

    def release(self, job: int, deleting: Tasks) -> None:
        """Delete some tasks of a held array, and release the rest."""
        spans = [f"{job}.{span.start}-{span[-1]}:{span.step}" for span in deleting.ranges]
        if spans:
            self._cell.run("qdel", *spans)
        self._cell.run("qrls", str(job))

    def delete(self, tasks: Collection[TaskId]) -> None:
        """Delete tasks, never by force, which accounting would record as a success."""
        self._cell.run("qdel", *map(_task_spec, tasks), harmless=("does not exist",))

    def delete_job(self, job: int) -> None:
        """Delete a job as a manager. Raises `NotFound` if it has left."""
        try:
            self._cell.run("qdel", str(job), harmless=("already in deletion",))
        except Unavailable as error:
            if "does not exist" in str(error):
                raise NotFound(f"Grid Engine no longer has job {job}.") from error
            raise

    def requeue(self, tasks: Collection[TaskId], note: str) -> None:
        """Requeue the tasks that are rerunnable. The next listing tells which they were."""
        if "ENABLE_RESCHEDULE_KILL" in self._cell.show("-sconf").get("qmaster_params", "").upper():
            # The others would be deleted, so only those are tried that say `-r y` themselves.
            tasks = [task for task in tasks if self._details(task[0], "restart") == ["y"]]
        if tasks:
            self._add_note(tasks, note)
            self._cell.run("qmod", "-rj", *map(_task_spec, tasks), harmless=_ANY_REFUSAL)

    def hold_back(self, tasks: Collection[TaskId], note: str) -> None:
        """Take tasks off their hosts and leave them on hold, whether rerunnable or not.

        Accounting records a failure, and jobs that depend on them go on waiting. An interactive
        job stays where it is. Raises `Unavailable`, with none moved, if a hold is refused.
        """
        self._cell.run("qhold", *map(_task_spec, tasks))
        self._add_note(tasks, note)
        self._cell.run("qmod", "-f", "-rj", *map(_task_spec, tasks), harmless=_INTERACTIVE)

    def _add_note(self, tasks: Collection[TaskId], note: str) -> None:
        """Add a note to the jobs' context, for `qstat -j`. A server JSV may refuse it."""
        context = "gridburst=" + re.sub(r"[^\w .-]", "", note)
        with suppress(Unavailable):
            self._cell.run("qalter", "-ac", context, *sorted({str(job) for job, _ in tasks}))

    def _read(self, user: str, **which: object) -> Part:
        text, offset, size = self.helpers.call(user, "read", **which)
        return Part(text.encode("latin-1"), offset, size)

    def _details(self, job: int, field: str) -> list[str]:
        return re.findall(rf"(?m)^{field}: +(.*)$", self._reader.report([job]))


def _task_spec(task: TaskId) -> str:
    return f"{task[0]}.{task[1]}" if task[1] else str(task[0])
