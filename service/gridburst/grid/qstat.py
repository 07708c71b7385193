"""Read `qstat -xml -f -r -ext -urg` into a `Queue`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gridburst.core.errors import Unavailable
from gridburst.core.queue import Activity, Host, Queue, Work
from gridburst.core.tasks import SINGLE, Tasks
from gridburst.core.units import Seconds

# -ext adds projects but drops the times, which -urg brings back.
COMMAND = ("qstat", "-xml", "-f", "-r", "-ext", "-urg", "-u", "*")


@dataclass(frozen=True, slots=True)
class _QueueInstance:
    queue: str
    total: int
    used: int
    state: str
    work: list[Work]


def parse_queue(
    xml: str, cloud_queues: Collection[str], allocation_rules: Mapping[str, str]
) -> Queue:
    try:
        root = ElementTree.fromstring(xml)
        pending = root.find("job_info")
        if pending is None:
            raise ValueError("it has no list of pending jobs")
        instances = defaultdict(list)
        for element in root.iterfind("queue_info/Queue-List"):
            queue, _, host = element.findtext("name", "").partition("@")
            instances[host.partition(".")[0]].append(_queue_instance(queue, element))
        return Queue(
            hosts={name: _host(each, cloud_queues) for name, each in instances.items()},
            pending=tuple(_work(row, on_host=False) for row in pending.iterfind("job_list")),
            allocation_rules=allocation_rules,
        )
    except (ElementTree.ParseError, ValueError) as error:
        raise Unavailable(f"qstat's answer cannot be read: {error}") from error


def _queue_instance(queue: str, element: Element) -> _QueueInstance:
    return _QueueInstance(
        queue=queue,
        total=int(element.findtext("slots_total", "")),
        used=int(element.findtext("slots_used", "")) + int(element.findtext("slots_resv", "0")),
        state=element.findtext("state", ""),
        work=[_work(row, on_host=True) for row in element.iterfind("job_list")],
    )


def _host(instances: list[_QueueInstance], cloud_queues: Collection[str]) -> Host:
    """A host's queues share its processors, so slots used in one are not free in another."""
    usable = (each.total for each in instances if each.queue in cloud_queues and not each.state)
    return Host(
        free_slots=max(0, max(usable, default=0) - sum(each.used for each in instances)),
        reachable=not any("u" in each.state for each in instances),
        work=tuple(work for each in instances for work in each.work),
    )


def _work(row: Element, on_host: bool) -> Work:
    stamp = row.findtext("JAT_start_time") or row.findtext("JB_submission_time", "")
    tasks = row.findtext("tasks")
    environment = row.find("requested_pe")
    return Work(
        job=int(row.findtext("JB_job_number", "")),
        owner=row.findtext("JB_owner", ""),
        name=row.findtext("full_job_name") or row.findtext("JB_name", ""),
        activity=Activity.RUNNING if on_host else _waiting(row.findtext("state", "")),
        since=int(datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()),
        slots=int(row.findtext("slots", "")),
        tasks=Tasks.parse(tasks) if tasks else SINGLE,
        project=row.findtext("JB_project") or None,
        time_limit=parse_time(row.findtext("hard_request[@name='h_rt']", "")),
        parallel_environment=None if environment is None else environment.get("name"),
        queues=tuple(queue.text or "" for queue in row.iterfind("hard_req_queue")),
    )


def _waiting(state: str) -> Activity:
    if "E" in state:
        return Activity.ERROR
    return Activity.QUEUED if state in ("qw", "Rq") else Activity.HELD


def parse_time(text: str) -> Seconds | None:
    """Seconds, or hours:minutes:seconds with any part left out. None for INFINITY and the like."""
    try:
        parts = [float(part or 0) for part in text.split(":")[:3]]
        return round(sum(part * 60**power for power, part in enumerate(reversed(parts)))) or None
    except (ValueError, OverflowError):
        return None
