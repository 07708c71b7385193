"""Short ways to describe a cluster to `decide`."""

from collections import Counter
from dataclasses import replace
from itertools import count

from gridburst.config import merged, validate
from gridburst.core.accounts import Books, Payer
from gridburst.core.billing import Meter
from gridburst.core.decide import decide
from gridburst.core.queue import Activity, Host, Queue, Work
from gridburst.core.snapshot import Instance, Node, Power, Snapshot
from gridburst.core.states import ARRIVING, NodeState
from gridburst.core.tasks import Tasks
from tests.world.world import NOON, SETTINGS

RULES = {"smp": "$pe_slots", "mpi": "$fill_up", "pairs": "2"}
_numbers = count(1)


def job(slots=1, tasks="0", activity=Activity.QUEUED, pe=None, age=0, **more):
    return Work(
        job=more.pop("number", None) or next(_numbers),
        owner="ann",
        name="job",
        activity=activity,
        since=NOON - age,
        slots=slots,
        tasks=Tasks.parse(tasks),
        parallel_environment=pe or ("smp" if slots > 1 else None),
        **more,
    )


def jobs(how_many, **traits):
    return [job(**traits) for _ in range(how_many)]


def node(name="n1", age=600, billing=1, state=NodeState.READY, running=(), lease=3600, **more):
    """A $1 node and its host. `lease` counts from its launch."""
    start = NOON - age
    work = tuple(replace(each, activity=Activity.RUNNING) for each in running)
    value = Node(
        id=name,
        pool="small",
        subnet="subnet-a",
        slots=2,
        state=state,
        meter=Meter(1_000_000, billing, start),
        payer=Payer.of(work[0]) if work else Payer(0, "ann"),
        lease_until=start + lease,
        told_until=start + lease,
        settled_until=start,
        called_at=start,
        instance_id=f"i-{name}",
        host=name,
        heard_at=NOON,
    )
    free = 2 - sum(each.slots for each in work) if state is NodeState.READY else 0
    return replace(value, **more), Host(free, state not in ARRIVING, work)


def decision(waiting=(), nodes=(), local=(), approvals=(), limits=None, snapshot=None, **settings):
    settings = validate(merged(SETTINGS, settings), None)
    hosts = {f"local{i}": Host(free) for i, free in enumerate(local)}
    hosts |= {value.host: host for value, host in nodes}
    seen = Snapshot(
        now=NOON,
        books=Books.empty(settings.budget, {}),
        queue=Queue(hosts, tuple(waiting), RULES, limits or {}),
        instances=tuple(
            Instance(value.instance_id, value.id, value.pool, Power.ON, value.meter.started_at)
            for value, _ in nodes
        ),
        nodes=tuple(value for value, _ in nodes),
        approvals=tuple(approvals),
    )
    return decide(replace(seen, **snapshot or {}), settings)


def bought(*arguments, **options):
    return Counter(launch.pool.name for launch in decision(*arguments, **options).launches)


def moves(*arguments, **options):
    return {move.node: move.to for move in decision(*arguments, **options).moves}
