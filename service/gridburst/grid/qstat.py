"""Read a `qstat -xml` listing, with or without `-f`, into a `Queue`.

A long queue's rows differ in little but their number, name and time. So the listing is streamed,
those few fields are cut out of each row, and only each distinct remainder is parsed as XML.
"""

import html
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple, TextIO
from xml.etree import ElementTree

from gridburst.core.errors import Unavailable
from gridburst.core.queue import Activity, Host, Queue, Request, Work
from gridburst.core.resources import seconds
from gridburst.core.tasks import SINGLE, Tasks
from gridburst.core.units import Moment

# -ext adds projects but drops the times, which -urg brings back.
COMMAND = ("qstat", "-xml", "-f", "-F", "-r", "-ext", "-urg", "-u", "*")

CHUNK_CHARACTERS = 1 << 16
LONGEST_GAP = 1 << 28
"""Between two jobs lie at most the queue instances of a whole idle cluster."""

_OPENING = re.compile(r"\s*(<\?xml[^>]*>\s*)?<job_info[\s>]")
_ENDING = re.compile(r"(</job_info>|<job_info\s*/>)\s*</job_info>\s*$")
_QUEUE_INSTANCE = re.compile(r"<Queue-List>(.*?)(?:</Queue-List>|\Z)", re.DOTALL)
_ROW_END = "</job_list>"


def _up_to(*tags: str) -> str:
    """A pattern that passes over whole tags, which is several times faster than ``.*?``."""
    # An atomic group, because Debian 12's Python 3.11.2 gets a possessive repeat of a group wrong.
    return rf"[^<]*+(?>(?:<(?!{'|'.join(tags)}|/job_list)[^<]*+)*)"


_ROW_START = re.compile(
    rf"""<job_list\ state="(\w+)">\s*+<JB_job_number>(\d+)
    {_up_to("JB_name")} <JB_name>([^<]*+)</JB_name>
    ({_up_to("JB_submission_time", "JAT_start_time")}) <\w+>([^<]*+)
    {_up_to("slots", "queue_name>[^<]")} (?:<queue_name>([^<]*+) {_up_to("slots")})?
    <slots>(\d+)</slots>\s*+
    (?:<tasks>([^<]*+)</tasks>\s*+)?
    (?:<full_job_name>([^<]*+)</full_job_name>)?""",
    re.VERBOSE,
)


@dataclass(slots=True)
class _QueueInstance:
    total: int = 0
    used: int = 0
    state: str = ""
    values: dict[str, str] = field(default_factory=dict)
    work: list[Work] = field(default_factory=list)


class _Kind(NamedTuple):
    activity: Activity
    request: Request


def parse_queue(listing: TextIO, cloud_queues: Collection[str], zone: tzinfo | None) -> Queue:
    """`zone` is the one in which `qstat` ran; None for this machine's."""
    reader = _Reader(zone)
    try:
        for chunk in _chunks(listing):
            reader.read(chunk)
    except (ElementTree.ParseError, ValueError) as error:
        raise Unavailable(f"qstat's answer cannot be read: {error}") from error
    hosts = {name: _host(queues, cloud_queues) for name, queues in reader.instances.items()}
    return Queue(hosts, tuple(reader.pending), global_values=reader.global_values)


def _chunks(listing: TextIO) -> Iterator[str]:
    """The listing, in parts that each hold whole rows."""
    rest = listing.read(CHUNK_CHARACTERS)
    if not _OPENING.match(rest):
        raise ValueError(f"it is not a listing of jobs, but begins {_first_element(rest)}")
    while more := listing.read(max(CHUNK_CHARACTERS, len(rest))):
        rows, end, rest = (rest + more).rpartition(_ROW_END)
        yield rows + end
        if len(rest) > LONGEST_GAP:
            raise ValueError("it runs on without a job")
    if not _ENDING.search(rest[-200:]):
        raise ValueError("it is cut short")
    yield rest


class _Reader:
    def __init__(self, zone: tzinfo | None) -> None:
        self.instances: dict[str, dict[str, _QueueInstance]] = defaultdict(dict)  # by host, queue
        self.global_values: dict[str, str] = {}
        self.pending: list[Work] = []
        self._enclosing = ""  # the queue instance under which `-f` is now listing jobs
        self._zone = zone
        self._moment = lru_cache(maxsize=1)(self._read_moment)
        self._kind = cache(_read_kind)

    def read(self, chunk: str) -> None:
        parts = iter(_ROW_START.split(chunk))
        self._read_between_rows(next(parts))
        rows = zip(*[parts] * (_ROW_START.groups + 1), strict=True)
        for state, job, short_name, who, stamp, place, slots, tasks, name, rest in rows:
            name = name or short_name
            if "&" in name or "%" in name:  # Grid Engine misspells its own escape for "<"
                name = html.unescape(name.replace("%lt;", "<"))
            numbers, since = Tasks.parse(tasks) if tasks else SINGLE, self._moment(stamp)
            if state == "pending":
                activity, request = self._kind(who, slots, rest, True)
                self.pending.append(Work(int(job), name, activity, since, request, numbers))
            else:
                asks, _, between = rest.partition(_ROW_END)
                activity, request = self._kind(who, slots, asks, False)
                instance, queue = self._instance(place or self._enclosing)
                instance.work.append(Work(int(job), name, activity, since, request, numbers, queue))
                self._read_between_rows(between)

    def _read_between_rows(self, text: str) -> None:
        _check_has_no_row(text)
        for fields in _QUEUE_INSTANCE.findall(text):
            element = ElementTree.fromstring(f"<instance>{fields}</instance>")
            self._enclosing = element.findtext("name", "")
            instance, _ = self._instance(self._enclosing)
            instance.total = int(element.findtext("slots_total", ""))
            reserved = int(element.findtext("slots_resv", "0"))
            instance.used = int(element.findtext("slots_used", "")) + reserved
            instance.state = element.findtext("state", "")
            for resource in element.iterfind("resource"):
                is_global = resource.get("type", "").startswith("g")
                values = self.global_values if is_global else instance.values
                values[resource.get("name", "")] = resource.text or ""

    def _instance(self, name: str) -> tuple[_QueueInstance, str]:
        queue, _, host = name.partition("@")
        return self.instances[host.partition(".")[0]].setdefault(queue, _QueueInstance()), queue

    def _read_moment(self, stamp: str) -> Moment:
        return int(datetime.fromisoformat(stamp).replace(tzinfo=self._zone).timestamp())


def _check_has_no_row(text: str) -> None:
    if "<job_list" in text:
        raise ValueError("a job has no number, name, time or slots")


def _read_kind(who: str, slots: str, rest: str, is_pending: bool) -> _Kind:
    _check_has_no_row(rest)
    row = ElementTree.fromstring(f"<job>{who}{rest.partition(_ROW_END)[0]}</job>")
    resources = {each.get("name", ""): each.text or "" for each in row.iterfind("hard_request")}
    environment = row.find("requested_pe" if is_pending else "granted_pe")
    # A waiting job's `slots` may be any point of its range, as `urgency_slots` has it.
    bounds = re.findall(r"\d+", row.findtext("requested_pe", "")) if is_pending else []
    request = Request(
        owner=row.findtext("JB_owner", ""),
        slots=max(min(map(int, bounds or [slots])), 1),
        project=row.findtext("JB_project") or None,
        time_limit=seconds(resources.get("h_rt", "")),
        environment=None if environment is None else environment.get("name"),
        most_slots=max(map(int, bounds), default=0),
        queues=tuple(queue.text or "" for queue in row.iterfind("hard_req_queue")),
        resources=tuple(resources.items()),
    )
    return _Kind(_waiting(row.findtext("state", "")) if is_pending else Activity.RUNNING, request)


def _waiting(state: str) -> Activity:
    if "E" in state:
        return Activity.ERROR
    return Activity.QUEUED if state in ("qw", "Rq") else Activity.HELD


def _host(instances: dict[str, _QueueInstance], cloud_queues: Collection[str]) -> Host:
    """A host's queues share its processors, so slots used in one are not free in another."""
    usable = (each for queue, each in instances.items() if queue in cloud_queues and not each.state)
    largest = max(usable, key=lambda each: each.total, default=_QueueInstance())
    return Host(
        free_slots=max(0, largest.total - sum(each.used for each in instances.values())),
        reachable=not any("u" in each.state for each in instances.values()),
        work=tuple(work for each in instances.values() for work in each.work),
        values=largest.values,
    )


def _first_element(text: str) -> str:
    element = re.search(r"<\w{1,40}", text[:1000])
    return f"with {element[0]}>" if element else "with no XML"
