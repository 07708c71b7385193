"""Short ways to describe a cluster to `decide`."""

from collections import Counter
from dataclasses import replace
from itertools import count

from gridburst.autoscaler.decision.decide import decide
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.budget.scopes import Balances
from gridburst.cluster.complexes import Complex
from gridburst.cluster.configuration import ClusterConfig, Environment
from gridburst.cluster.instances import Instance, Power
from gridburst.cluster.queue import Activity, Host, Offer, Queue, Request, Work
from gridburst.cluster.tasks import Tasks
from gridburst.common.billing import Meter, Payer
from gridburst.common.states import ARRIVING, NodeState
from gridburst.config import merged, validate
from tests.world.world import NOON, SETTINGS

CONFIG = ClusterConfig(
    complexes={
        "h_rt": Complex(),
        "mem_free": Complex(),
        "h_vmem": Complex(consumed_per="slot"),
        "gpu": Complex(consumed_per="job"),
        "matlab": Complex(consumed_per="job"),
        "model": Complex("=="),
        "exclusive": Complex("EXCL"),
        "local_only": Complex("=="),
    },
    environments={
        "smp": Environment("$pe_slots"),
        "mpi": Environment("$fill_up"),
        "pairs": Environment("2"),
    },
)
_numbers = count(1)


def job(slots=1, tasks="0", activity=Activity.QUEUED, pe=None, age=0, asks=None, **more):
    """`asks` are its `-l` requests, and `more` the other fields of its `Request`."""
    number = more.pop("number", None) or next(_numbers)
    asks = (asks or {}) | ({"h_rt": more["time_limit"]} if more.get("time_limit") else {})
    request = Request(
        owner=more.pop("owner", "ann"),
        slots=slots,
        environment=pe or ("smp" if slots > 1 else None),
        resources=tuple((name, str(value)) for name, value in asks.items()),
        **more,
    )
    return Work(number, "job", activity, NOON - age, request, Tasks.parse(tasks))


def jobs(how_many, **traits):
    return [job(**traits) for _ in range(how_many)]


def node(name="n1", age=600, billing=1, state=NodeState.READY, running=(), lease=3600, **more):
    """A $1 node and its host. `lease` counts from its launch."""
    start = NOON - age
    work = tuple(each._replace(activity=Activity.RUNNING, queue="all.q") for each in running)
    value = Node(
        id=name,
        pool="small",
        subnet="subnet-a",
        slots=2,
        state=state,
        meter=Meter(1_000_000, billing, start),
        payer=work[0].payer if work else Payer(0, "ann"),
        shares={each.payer: start + lease for each in work},
        lease_until=start + lease,
        told_until=start + lease,
        settled_until=start,
        called_at=start,
        instance_id=f"i-{name}",
        host=name,
        heard_at=NOON,
    )
    free = 2 - sum(each.request.slots for each in work) if state is NodeState.READY else 0
    return replace(value, **more), Host(free, state not in ARRIVING, work)


def local_host(free, values=None, **more):
    offers = {"all.q": Offer(free, free, values or {})}
    return Host(free, values=values or {}, **{"offers": offers} | more)


def decision(
    waiting=(), nodes=(), local=(), approvals=(), config=None, queue=None, snapshot=None, **settings
):
    """`config`, `queue` and `snapshot` change those values. `local` is hosts, or free slots."""
    settings = validate(merged(SETTINGS, settings), None)
    hosts = {f"local{i}": local_host(h) if isinstance(h, int) else h for i, h in enumerate(local)}
    hosts |= {value.host: host for value, host in nodes}
    seen = Snapshot(
        now=NOON,
        balances=Balances.empty(settings.budget, {}),
        queue=Queue(hosts, tuple(waiting), replace(CONFIG, **config or {}), **queue or {}),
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


def reason(work, *arguments, ahead=(), **options):
    return decision([*ahead, work], *arguments, **options).pending_reasons[work.job].text


def transitions(*arguments, **options):
    return {
        transition.node: transition.to for transition in decision(*arguments, **options).transitions
    }
