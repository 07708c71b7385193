"""Read a `qstat -xml` listing, with or without `-f`, into a `Queue`.

The listing is streamed, and each element is dropped once it has been read. A job that cannot be
read is named in `Queue.unreadable`, and keeps whatever slots it has.
"""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cache, lru_cache, partial
from typing import TextIO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, fromstring

from gridburst.cluster.complexes import seconds
from gridburst.cluster.queue import Activity, Host, Offer, Queue, Request, Work
from gridburst.cluster.tasks import SINGLE, TaskId, Tasks
from gridburst.common.errors import Unavailable
from gridburst.common.pools import ORDINARY, UNFUNDED
from gridburst.common.units import Moment

# -ext adds projects but drops the times, which -urg brings back.
COMMAND = ("qstat", "-xml", "-f", "-F", "-r", "-ext", "-urg", "-explain", "aAcE", "-u", "*")

CHUNK_CHARACTERS = 1 << 15

# Grid Engine writes users' control characters raw, and XML forbids them. Line ends become spaces
# too, which saves the parser a call for each.
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_ROW = re.compile(r"(<job_list\b[^>]*>)(.*?)</job_list>", re.DOTALL)
_PLAIN_FIELD = re.compile(r"<(JB_job_number|JB_owner|queue_name|slots|tasks)>[\w.,:@-]*</\1>")
_EXPLANATIONS = ("message", "load-alarm-reason", "suspend-alarm-reason")

_Pairs = tuple[tuple[str, str], ...]


@dataclass(slots=True)
class _QueueInstance:
    total: int = 0
    used: int = 0
    state: str = ""
    explanation: str = ""
    host_slots_left: int | None = None
    values: dict[str, str] = field(default_factory=dict)
    work: list[Work] = field(default_factory=list)


def parse_queue(listing: TextIO, cloud_queues: Collection[str], zone: tzinfo | None) -> Queue:
    """Parse a listing. `zone` is the time zone in which `qstat` ran, or None for the local one."""
    try:
        try:
            reader = _Reader(zone, iter(partial(listing.read, CHUNK_CHARACTERS), ""))
        except ParseError:  # the parser cannot resume, so start again with bad rows repaired
            listing.seek(0)
            reader = _Reader(zone, [_ROW.sub(_well_formed, listing.read().lstrip())])
    except ParseError as error:
        raise Unavailable("qstat's answer cannot be read: it is not well-formed XML") from error
    except ValueError as error:
        raise Unavailable(f"qstat's answer cannot be read: {error}") from error
    return Queue(
        hosts={name: _host(queues, cloud_queues) for name, queues in reader.instances.items()},
        pending=tuple(reader.pending),
        global_values=reader.global_values,
        unreadable=frozenset(reader.unreadable),
        in_transfer=frozenset(reader.in_transfer),
        predecessors=reader.predecessors,
        in_deletion=frozenset(reader.in_deletion),
    )


class _Reader:
    def __init__(self, zone: tzinfo | None, chunks: Iterable[str]) -> None:
        self.instances: dict[str, dict[str, _QueueInstance]] = defaultdict(dict)  # by host, queue
        self.global_values: dict[str, str] = {}
        self.pending: list[Work] = []
        self.unreadable: set[int] = set()
        self.in_transfer: set[TaskId] = set()
        self.predecessors: dict[int, tuple[int, ...]] = {}
        self.in_deletion: set[TaskId] = set()
        # Cached, since a long queue's rows differ in little but their number and name.
        self._moment = lru_cache(maxsize=1)(partial(_moment, zone))
        self._request = cache(_request)
        for element in _entries(chunks):
            if element.tag == "job_list":
                self._add_job(element, "")
            elif element.tag == "Queue-List":
                self._add_instance(element)

    def _add_instance(self, element: Element) -> None:
        instance = self._instance(name := element.findtext("name", ""))
        instance.total = int(element.findtext("slots_total", ""))
        reserved = int(element.findtext("slots_resv", "0"))
        instance.used = int(element.findtext("slots_used", "")) + reserved
        instance.state = element.findtext("state", "")
        messages = (each.text or "" for tag in _EXPLANATIONS for each in element.findall(tag))
        instance.explanation = " ".join(" ".join(messages).split())
        for resource in element.findall("resource"):
            is_global = resource.get("type", "").startswith("g")
            values = self.global_values if is_global else instance.values
            values[resource.get("name", "")] = resource.text or ""
            if (resource.get("name"), resource.get("type")) == ("slots", "hc"):
                instance.host_slots_left = max(int(float(resource.text or "")), 0)
        for row in element.findall("job_list"):
            self._add_job(row, name)

    def _add_job(self, row: Element, enclosing: str) -> None:
        waits = row.get("state") == "pending"
        place = "" if waits else row.findtext("queue_name") or enclosing
        try:
            work = self._work(row, waits, place)
        except (ValueError, OverflowError):
            work = _placeholder(row, waits, place)
            self.unreadable.add(work.job)
        if waits:
            self.pending.append(work)
            if work.activity is Activity.HELD and (awaited := _predecessors(row)):
                self.predecessors[work.job] = awaited
            return
        self._instance(place).work.append(work)
        for letter, tasks in (("t", self.in_transfer), ("d", self.in_deletion)):
            if letter in row.findtext("state", ""):
                tasks.update((work.job, task) for task in work.tasks)

    def _work(self, row: Element, waits: bool, place: str) -> Work:
        text = row.findtext
        environment = row.find("requested_pe" if waits else "granted_pe")
        queues = row.findall("hard_req_queue") or row.findall("slave_hard_req_queue")
        request = self._request(
            text("JB_owner", ""),
            text("JB_project"),
            text("slots", ""),
            None if environment is None else environment.get("name"),
            environment.text if waits and environment is not None else None,
            tuple([each.text or "" for each in queues]),
            _pairs(row, "hard_request"),
            _pairs(row, "master_hard_request") if environment is not None else (),
            _pairs(row, "slave_hard_request") if environment is not None else (),
        )
        # Open Cluster Scheduler writes JAT_submission_time.
        since = text("JB_submission_time") or text("JAT_submission_time") or text("JAT_start_time")
        return Work(
            int(text("JB_job_number", "")),
            # Grid Engine misspells its own escape for "<".
            (text("full_job_name") or text("JB_name", "")).replace("%lt;", "<"),
            _waiting(text("state", "")) if waits else Activity.RUNNING,
            self._moment(since or ""),
            request,
            _tasks(tasks) if (tasks := text("tasks")) else SINGLE,
            place and place.partition("@")[0],
            float(text("JAT_prio") or 0) if waits else 0,
        )

    def _instance(self, name: str) -> _QueueInstance:
        queue, _, host = name.partition("@")
        return self.instances[host.partition(".")[0]].setdefault(queue, _QueueInstance())


def _entries(chunks: Iterable[str]) -> Iterator[Element]:
    """Yield each job and queue instance (the root's grandchildren) once it is complete."""
    builder = TreeBuilder()
    document = builder.start("document", {})  # gives access to the tree while it grows
    parser = XMLParser(target=builder, encoding="utf-8")
    for chunk in chunks:
        try:
            parser.feed(_without_controls(chunk))
        finally:  # qstat's error documents are not even well-formed
            if len(document) and (root := document[0].tag) != "job_info":
                raise ValueError(f"it is not a listing of jobs, but begins with <{root[:40]}>")
        for section in document.findall("*/*"):
            yield from section[:-1]
            del section[:-1]
    try:
        parser.close()
    except ParseError as error:
        raise ValueError("it is cut short") from error
    yield from document.findall("*/*/*")


def _without_controls(text: str) -> bytes:
    return text.encode().translate(_CONTROLS_TO_SPACES)


def _well_formed(row: re.Match[str]) -> str:
    """Return the row if it parses, or else only the fields that a job's owner cannot write."""
    try:
        fromstring(_without_controls(row[0]))
    except ParseError:
        return row[1] + "".join(each[0] for each in _PLAIN_FIELD.finditer(row[2])) + "</job_list>"
    return row[0]


def _pairs(row: Element, tag: str) -> _Pairs:
    return tuple([(each.get("name", ""), each.text or "") for each in row.findall(tag)])


def _predecessors(row: Element) -> tuple[int, ...]:
    named = (*row.findall("predecessor_jobs"), *row.findall("ad_predecessor_jobs"))
    return tuple(int(each.text) for each in named if each.text and each.text.isdecimal())


def _request(
    owner: str,
    project: str | None,
    slots: str,
    environment: str | None,
    slot_range: str | None,
    queues: tuple[str, ...],
    resources: _Pairs,
    master_resources: _Pairs,
    slave_resources: _Pairs,
) -> Request:
    # A waiting job's `slots` may be any point of its range, as `urgency_slots` has it.
    bounds = [int(each) for each in re.findall(r"\d+", slot_range or "")]
    return Request(
        owner=owner,
        slots=max(min(bounds or [int(slots)]), 1),
        project=project or None,
        time_limit=seconds(dict(resources).get("h_rt", "")),
        environment=environment,
        most_slots=max(bounds, default=0),
        queues=queues,
        resources=tuple(
            each for each in dict(resources).items() if each[0] not in (UNFUNDED, ORDINARY)
        ),
        is_barred=UNFUNDED in dict(resources),
        is_ordinary=ORDINARY in dict(resources),
        master_resources=master_resources,
        slave_resources=slave_resources,
    )


def _placeholder(row: Element, waits: bool, place: str) -> Work:
    """Return a placeholder for an unreadable job, which buys nothing and keeps its host busy."""
    job, slots, tasks = 0, 1, SINGLE
    with suppress(ValueError, OverflowError):
        job = int(row.findtext("JB_job_number", ""))
        tasks = _tasks(row.findtext("tasks") or "0")
        slots = max(int(row.findtext("slots", "")), 1)
    activity = Activity.HELD if waits else Activity.RUNNING
    request = Request(row.findtext("JB_owner", ""), slots)
    return Work(job, "", activity, int(time.time()), request, tasks, place.partition("@")[0])


def _tasks(text: str) -> Tasks:
    if not len(tasks := Tasks.parse(text)):
        raise ValueError(f"{text} names no task")
    return tasks


def _moment(zone: tzinfo | None, stamp: str) -> Moment:
    return int(datetime.fromisoformat(stamp).replace(tzinfo=zone).timestamp())


@cache
def _waiting(state: str) -> Activity:
    if state in ("qw", "Rq"):
        return Activity.QUEUED
    return Activity.ERROR if "E" in state else Activity.HELD


def _host(instances: dict[str, _QueueInstance], cloud_queues: Collection[str]) -> Host:
    """Combine a host's queue instances. They share processors, so their used slots add up."""
    ours = {queue: each for queue, each in instances.items() if queue in cloud_queues}
    usable = (each for each in ours.values() if not each.state)
    largest = max(usable, key=lambda each: each.total, default=_QueueInstance())
    limits = (each.host_slots_left for each in instances.values())
    problems = (_problem(queue, each) for queue, each in ours.items())
    return Host(
        free_slots=max(0, largest.total - sum(each.used for each in instances.values())),
        reachable=not any("u" in each.state for each in instances.values()),
        work=tuple(work for each in instances.values() for work in each.work),
        values=largest.values,
        states={queue: each.state for queue, each in ours.items()},
        unusable_because=None if largest.total else "; ".join(problems) or "it is in no queue",
        offers={
            queue: Offer(each.total, 0 if each.state else each.total - each.used, each.values)
            for queue, each in instances.items()
        },
        slots_left=min((each for each in limits if each is not None), default=None),
    )


def _problem(queue: str, instance: _QueueInstance) -> str:
    if not instance.state:
        return f"{queue} has no slots"
    explanation = f" ({instance.explanation[:300]})" if instance.explanation else ""
    return f"{queue} is in the state {instance.state}{explanation}"
