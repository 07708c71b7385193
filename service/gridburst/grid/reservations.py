"""Make, fill, empty and delete the advance reservations that deliver the market's contracts.

Son of Grid Engine's qmaster aborts if a reservation expires, or is deleted, while it has an array
of which some tasks have ended and others have not. It aborts again at each restart. So ours never
expire, and are deleted only once no job names them.

A reservation cannot be altered, so it names its users by an access list, which can.
"""

import os
import pwd
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from gridburst.common.errors import Unavailable
from gridburst.common.units import DAY, HOUR, Moment, Seconds, utc
from gridburst.grid.cell import Cell, fields_of
from gridburst.grid.hosts import user_list

ENDLESS: Seconds = 20 * 365 * DAY
CONTRACT_TAG = "gridburst_contract"
"""The context variable that names the contract whose reservation a held job waits for."""

_STAYS_HELD = ".held"
_NO_CONTACT = re.compile(r"commlib|unable to .* qmaster|got no answer")
_SUMMARY = re.compile(
    r"<id>(\d+)</id>\s*<name>([^<]*)</name>.*?<state>(\w*)</state>.*?<duration>(\d+)", re.DOTALL
)
_JOB = re.compile(r"(\d+)</JB_job_number>\s*<JB_ar>(\d+)<")
_TAG = re.compile(rf"<context_list>\s*<VA_variable>{CONTRACT_TAG}<.*\s*<VA_value>([^<]*)<")
_INSTANCE = re.compile(r"<name>([^<@]+)@([^<]+)</name>.*?<slots_total>(\d+)(.*?)</Q", re.DOTALL)


class QueueInstance(NamedTuple):
    queue: str
    host: str
    slots: int
    is_open: bool

    @property
    def short_host(self) -> str:
        return self.host.partition(".")[0]


class Reservation(NamedTuple):
    name: str
    places: Collection[QueueInstance]  # from which Grid Engine picks the slots
    slots: int
    start: Moment | None  # None for now
    end: Moment
    access_list: str  # of the users who may submit to it


class Granted(NamedTuple):
    number: int
    is_impaired: bool  # it has begun, with a queue that is unreachable, disabled or in error
    is_endless: bool  # earlier versions made reservations that expire


class _Job(NamedTuple):
    number: str
    reservation: int
    tag: str


class Reservations:
    def __init__(self, cell: Cell, queues: Collection[str]) -> None:
        self._cell = cell
        self._queues = queues  # that nodes join

    def by_name(self) -> dict[str, Granted]:
        """Return our reservations, less those being deleted. Another user could copy a name."""
        listing = self._cell.run("qrstat", "-xml", "-u", pwd.getpwuid(os.getuid()).pw_name)
        return {
            name: Granted(int(number), state == "E", int(hours) * HOUR >= ENDLESS)
            for number, name, state, hours in _SUMMARY.findall(listing)
            if state != "d"
        }

    def fits(self, wanted: Reservation) -> bool:
        """Whether the slots are free from its start to its end."""
        return self._attempt("qrsub", "-w", "v", *_options(wanted))

    def make(self, wanted: Reservation) -> None:
        """Submit a reservation that lasts beyond its end, until it is deleted."""
        self._cell.run("qrsub", *_options(wanted._replace(end=wanted.end + ENDLESS)))

    def allow(self, access_list: str, users: Collection[str], keeper: str) -> None:
        """Set an access list's users, and name the list in `keeper`, a queue with no host.

        Unless a queue names the list, an admin can delete it, which aborts qmaster. The scheduler
        would also take members' jobs and others' for alike, and start neither.
        """
        cell = self._cell
        shown = fields_of(cell.run("qconf", "-su", access_list, harmless=("does not exist",)))
        if set(re.findall(r"[^,\s]+", shown.get("entries", ""))) == set(users or ["NONE"]):
            return
        if "entries" not in shown:
            cell.load("-Au", user_list(access_list, ()))
        if keeper not in cell.names("-sql"):
            cell.load("-Aq", cell.show("-sq") | {"qname": keeper, "pe_list": "NONE"})
        cell.run("qconf", "-aattr", "queue", "user_lists", access_list, keeper)
        cell.load("-Mu", user_list(access_list, users))

    def delete_access_lists(self, keeper: str) -> None:
        """Delete that queue, and the lists whose names start with its name."""
        if lists := [name for name in self._cell.names("-sul") if name.startswith(keeper)]:
            self._attempt("qconf", "-dq", keeper)
            self._attempt("qconf", "-dul", ",".join(lists))

    def evict(self, reservations: Collection[int]) -> None:
        """Stop their jobs and hold them outside, so that none is lost or looks finished."""
        jobs = self._jobs_in(reservations)
        self._run_on_jobs(jobs, "qhold")
        self._run_on_jobs(jobs, "qalter", "-ac", "gridburst=held because its reservation ended")
        self._run_on_jobs(
            jobs, "qmod", "-f", "-rj"
        )  # unlike qdel, it needs no answer from the host
        self._run_on_jobs(jobs, "qalter", "-ar", "0")
        # An interactive job cannot be requeued, and a server JSV may forbid `qalter -ar`.
        self._run_on_jobs(jobs & self._jobs_in(reservations), "qdel")

    def set_aside(self, contracts: Mapping[int, str]) -> None:
        """Hold the waiting jobs of these reservations outside, for `admit` to bring back."""
        jobs = self._jobs()
        held, running = map(self._cell.jobs_in_state, ("hu", "rs"))
        for reservation, contract in contracts.items():
            own = {job.number for job in jobs if job.reservation == reservation} - running
            for numbers, tag in ((own - held, contract), (own & held, contract + _STAYS_HELD)):
                tagged = f"{CONTRACT_TAG}={tag}"
                self._run_on_jobs(numbers, "qalter", "-ar", "0", "-h", "u", "-ac", tagged)

    def admit(self, contracts: Mapping[int, str]) -> None:
        """Move into each reservation the jobs that wait for its contract, and release them."""
        jobs = self._jobs()
        for reservation, contract in contracts.items():
            for tag, release in ((contract, ("-h", "U")), (contract + _STAYS_HELD, ())):
                numbers = [job.number for job in jobs if job.tag == tag]
                move = ("-ar", str(reservation), "-dc", CONTRACT_TAG)
                self._run_on_jobs(numbers, "qalter", *move, *release)

    def delete(self, reservations: Collection[int]) -> set[int]:
        """Delete those of the reservations that no job names, and return them."""
        empty = set(reservations) - {job.reservation for job in self._jobs()}
        if empty:
            self._cell.run("qrdel", *map(str, empty), harmless=("does not exist",))
        return empty

    def in_use(self) -> dict[int, int]:
        """Return the reservation of each job that is running in one."""
        running = self._cell.jobs_in_state("rs")
        jobs = self._jobs(",".join(running)) if running else []
        return {int(job.number): job.reservation for job in jobs if job.reservation}

    def qmaster_uptime(self) -> Seconds:
        grid = self._cell.settings
        try:
            host = (self._cell.common / "act_qmaster").read_text().strip()
        except OSError as error:
            raise Unavailable(f"Cannot tell where sge_qmaster runs: {error}") from error
        report = self._cell.run("qping", "-info", host, str(grid.qmaster_port), "qmaster", "1")
        if not (found := re.search(r"(?m)^run time \[s\]: +(\d+)", report)):
            raise Unavailable("qping did not say how long sge_qmaster has run.")
        return int(found[1])

    def places(self) -> list[QueueInstance]:
        """Return the instances of the queues that cloud nodes also serve."""
        listing = self._cell.run("qstat", "-f", "-xml", "-u", "gridburst-nobody")
        return [
            QueueInstance(queue, host, int(slots), is_open=_is_open(rest))
            for queue, host, slots, rest in _INSTANCE.findall(listing)
            if queue in self._queues
        ]

    def projects(self) -> set[str]:
        return set(self._cell.run("qconf", "-sprjl", harmless=("no project",)).split())

    def _jobs(self, which: str = "*") -> list[_Job]:
        """List jobs from XML, where an environment cannot pose as a field. It may be ill-formed."""
        report = self._cell.run("qstat", "-xml", "-j", which, harmless=("do not exist",))
        jobs = []
        for section in report.split("<JB_job_number>")[1:]:
            if not (head := _JOB.match(section)):
                raise Unavailable("qstat does not show which reservation each job is in.")
            tag = _TAG.search(section)
            jobs.append(_Job(head[1], int(head[2]), tag[1] if tag else ""))
        return jobs

    def _jobs_in(self, reservations: Collection[int]) -> set[str]:
        return {job.number for job in self._jobs() if job.reservation in reservations}

    def _run_on_jobs(self, jobs: Collection[str], *command: str) -> None:
        """Run a command on jobs. One that has ended or refuses does not stop the others."""
        if jobs:
            self._attempt(*command, *jobs)

    def _attempt(self, *command: str) -> bool:
        """Run a command; False if qmaster refuses. Raises `Unavailable` if it was not reached."""
        try:
            self._cell.run(*command)
        except Unavailable as error:
            if _NO_CONTACT.search(str(error)):
                raise
            return False
        return True


def _options(wanted: Reservation) -> list[str]:
    options = {
        "-N": wanted.name,
        "-q": ",".join(f"{each.queue}@{each.host}" for each in wanted.places),
        "-u": f"@{wanted.access_list}",
        "-e": _stamp(wanted.end),
        **({"-a": _stamp(wanted.start)} if wanted.start else {}),
    }
    # Only a parallel environment can ask for several slots. Serial jobs may then use them.
    width = ("-pe", "*", str(wanted.slots)) if wanted.slots > 1 else ()
    return [*(word for pair in options.items() for word in pair), *width]


def _is_open(fields: str) -> bool:
    """Whether a queue instance works, since Grid Engine would reserve a dead or disabled one."""
    return not re.search(r"<state>\w*[udEco]", fields)  # a load alarm passes by itself


def _stamp(moment: Moment) -> str:
    return f"{utc(moment):%Y%m%d%H%M.%S}"
