"""Grid Engine, as the rest of the service uses it."""

import os
import pwd
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from gridburst.core.errors import Unavailable
from gridburst.core.queue import Activity, Queue
from gridburst.core.settings import Grid
from gridburst.core.tasks import SINGLE
from gridburst.grid import accounting, qstat
from gridburst.grid.cell import Cell
from gridburst.grid.helpers import HelperProcess, unix_account
from gridburst.grid.hosts import Hosts
from gridburst.grid.script import Submission, Understood

MAX_OUTPUT_BYTES = 1024 * 1024
JOBS_PER_REPORT = 1000

TaskId = tuple[int, int]
"""A job's number and a task's, which is 0 outside an array."""

_ACTIVITIES = {
    "queued_active": Activity.QUEUED,
    "system_on_hold": Activity.HELD,
    "user_on_hold": Activity.HELD,
    "user_system_on_hold": Activity.HELD,
    "failed": Activity.ERROR,
}


class GridEngine:
    def __init__(self, settings: Grid) -> None:
        self._cell = Cell(settings)
        self.hosts = Hosts(self._cell)
        self._helpers: dict[str, HelperProcess] = {}
        # A session reports its own finished jobs as "done" or "failed". This one submits
        # nothing, so it answers for the queue alone, and "failed" can only mean Eqw.
        self._poller = HelperProcess(self._cell, pwd.getpwuid(os.getuid()).pw_name)

    def close(self) -> None:
        for helper in (self._poller, *self._helpers.values()):
            helper.close()

    def read_queue(self) -> Queue:
        xml = self._cell.run(*qstat.COMMAND)
        rules = self._allocation_rules() if "<requested_pe" in xml else {}
        queue = qstat.parse_queue(xml, self._cell.settings.queues, rules)
        queued = [work for work in queue.pending if work.activity is Activity.QUEUED]
        if not queued:
            return queue
        # The listing shows a job that is held back by -a or -tc as plain `qw`.
        postponed = re.findall(r"(?m)^ *(\d+) ", self._cell.run("qstat", "-s", "ha", "-u", "*"))
        arrays = sorted({work.job for work in queued if work.tasks != SINGLE})
        return replace(
            queue, postponed=frozenset(map(int, postponed)), task_limits=self._task_limits(arrays)
        )

    def poll(self, tasks: Sequence[TaskId]) -> dict[TaskId, Activity]:
        """Ask DRMAA about our own tasks. Those that have left the queue are not in the answer."""
        ids = {_spelled(task): task for task in tasks}
        states = self._poller.call("status", ids=list(ids)) if ids else {}
        return {ids[id_]: _ACTIVITIES.get(state, Activity.RUNNING) for id_, state in states.items()}

    def verify(self, user: str, submission: Submission) -> Understood:
        return Understood(**self._helper(user).call("verify", **asdict(submission)))

    def submit(self, user: str, submission: Submission, understood: Understood) -> int:
        options = {"native_options": understood.native_options, "tasks": understood.tasks}
        return int(self._helper(user).call("submit", **options, **asdict(submission)))

    def cancel(self, user: str, job: int) -> None:
        self._helper(user).call("cancel", job=job)

    def read_output(
        self, user: str, job: Understood, task: TaskId, host: str, stream: str, offset: int
    ) -> bytes:
        variables = {
            "HOME": unix_account(user).pw_dir,
            "USER": user,
            "JOB_ID": str(task[0]),
            "JOB_NAME": job.name,
            "TASK_ID": str(task[1] or "undefined"),
            "HOSTNAME": host,
        }
        path, name = job.output_path(stream, variables)
        text = self._helper(user).call(
            "read", path=path, name_if_folder=name, offset=offset, limit=MAX_OUTPUT_BYTES
        )
        return str(text).encode("latin-1")

    def carries_key(self, job: int, key: str) -> bool:
        """Whether a job in the queue is the one that was submitted under this key."""
        return any(f"gridburst-{key}-" in path for path in self._details(job, "script_file"))

    def error_reason(self, job: int) -> str | None:
        reasons = self._details(job, r"error reason +\d+")
        return re.sub(r"^.*?\]: (error: )?", "", reasons[0]) if reasons else None

    def accounting_end(self) -> int:
        return accounting.end_of(self._cell.accounting_file)

    def accounting_after(self, offset: int) -> tuple[list[accounting.Record], int]:
        return accounting.read_records(self._cell.accounting_file, offset)

    def requeue(self, task: TaskId, note: str) -> bool:
        """Requeue a task whose host is gone. False if the task is not rerunnable."""
        answer = self._cell.run("qmod", "-rj", _spelled(task))
        if re.search("not restartable|not rerunable|deleted state", answer):
            return False
        context = "gridburst=" + re.sub(r"[^\w .-]", "", note)
        with suppress(Unavailable):  # a courtesy for those who look with `qstat -j`
            self._cell.run("qalter", "-ac", context, str(task[0]))
        return True

    def abandon(self, task: TaskId) -> None:
        """Delete a task whose host is gone, without waiting to hear from that host."""
        self._cell.run("qdel", "-f", _spelled(task), harmless=("does not exist",))

    def _helper(self, user: str) -> HelperProcess:
        return self._helpers.setdefault(user, HelperProcess(self._cell, user))

    def _details(self, job: int, field: str) -> list[str]:
        return re.findall(rf"(?m)^{field}: +(.*)$", self._report([job]))

    def _task_limits(self, arrays: Sequence[int]) -> dict[int, int]:
        limits = {}
        for first in range(0, len(arrays), JOBS_PER_REPORT):
            report = self._report(arrays[first : first + JOBS_PER_REPORT])
            for section in re.split(r"(?m)^job_number: +(?=\d+$)", report)[1:]:
                if limit := re.search(r"(?m)^maximum concurrency: +([1-9]\d*)$", section):
                    limits[int(section.partition("\n")[0])] = int(limit[1])
        return limits

    def _report(self, jobs: Sequence[int]) -> str:
        """Plain text, because a job's environment can make the XML form unreadable."""
        return self._cell.run("qstat", "-j", ",".join(map(str, jobs)), harmless=("do not exist",))

    def _allocation_rules(self) -> dict[str, str]:
        """The rule of each parallel environment that the cloud's queues offer."""
        cell = self._cell
        offered = " ".join(cell.show("-sq", queue)["pe_list"] for queue in cell.settings.queues)
        names = set(re.split(r"[\s,=\[\]]+", offered))
        defined = cell.run("qconf", "-spl", harmless=("no parallel environment",)).split()
        return {
            name: cell.show("-sp", name)["allocation_rule"] for name in defined if name in names
        }


def _spelled(task: TaskId) -> str:
    return f"{task[0]}.{task[1]}" if task[1] else str(task[0])
