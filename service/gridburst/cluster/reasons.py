"""What a decision says of a waiting job: why it waits, whether a node helps, and what is next."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from gridburst.common.units import Seconds, counted, duration


class PendingReason(NamedTuple):
    reason: str  # completes "Job 7 is …"
    next_step: str
    node_helps: bool = False
    has_slot: bool = False  # one is free, or on its way


_STARTS = "Grid Engine should start it at its next scheduling run."
_WAITS_LOCALLY = "It waits for a local slot."

UNSEEN = PendingReason(
    "not in the queue as the last tick read it", "If it is new, the next tick sees it."
)

# It has a slot.
RUNNING = PendingReason("running", "Nothing of it is waiting.", has_slot=True)
LOCAL_SLOT = PendingReason("in line for a free local slot", _STARTS, has_slot=True)
CLOUD_SLOT = PendingReason("in line for a free slot on a cloud node", _STARTS, has_slot=True)
BOOTING = PendingReason(
    "waiting for a node to boot", "It starts once the node has joined.", True, has_slot=True
)

# No node would let it start.
HELD = PendingReason("on hold", "It waits for `qrls`, or for the jobs that it depends on.")
IN_ERROR = PendingReason("in error (Eqw)", "`qstat -j` gives the cause, and `qmod -cj` clears it.")
UNREADABLE = PendingReason(
    "passed over, since its entry in the queue cannot be understood",
    "It waits for a free slot. `qstat -j` shows what it asks for.",
)
POSTPONED = PendingReason(
    "not due to start yet (-a)", "It counts as demand once its time has come."
)
IN_RESERVATION = PendingReason(
    "waiting for its advance reservation (-ar)", "It can start only in the reserved slots."
)
AT_TASK_LIMIT = PendingReason(
    "running as many tasks as -tc or max_aj_instances allows", "A task starts as another ends."
)
LOCAL_ONLY = PendingReason("kept on local hosts (local_only)", _WAITS_LOCALLY)
OFF_MOUNTS = PendingReason(
    "set to run in a folder that cloud nodes do not mount",
    "It waits for a local slot. An admin can add the folder as a [[mount]].",
)
NO_POOL = PendingReason("waiting, and the settings have no pool", _WAITS_LOCALLY)
NO_ENVIRONMENT = PendingReason(
    "asking for slots that no parallel environment on cloud nodes can give", _WAITS_LOCALLY
)
OTHER_QUEUE = PendingReason("tied to a queue or host that cloud nodes are not in", _WAITS_LOCALLY)
NO_ACCESS = PendingReason("kept off cloud nodes by an access or project list", _WAITS_LOCALLY)
TOO_LARGE = PendingReason("too large for every pool", _WAITS_LOCALLY)
NOT_FOR_SPOT = PendingReason(
    "kept off spot nodes, since it or another waiting job of its owner is not rerunnable",
    "It waits for a local slot, or for `qalter -r y` on those jobs.",
)
DECLINED = PendingReason(
    "passed over, since Grid Engine did not use a free cloud slot (qstat -j says why)",
    "It buys nothing for six hours, or until `gridburst resume`.",
)


def cut_short(job: int, cause: str) -> PendingReason:
    return PendingReason(
        f"on hold after being cut short ({cause})",
        f"Check its output. `qrls {job}` runs it again from the start, and `qdel {job}` gives it "
        "up, which releases the jobs that depend on it.",
    )


def queue_closed(queue: str, because: str) -> PendingReason:
    return PendingReason(
        f"waiting for the queue {queue}, which {because}", "It counts as demand once that ends."
    )


def lacking(resource: str, value: str) -> PendingReason:
    return PendingReason(f"asking for {resource}={value}, which no pool can give", _WAITS_LOCALLY)


def too_much(resource: str) -> PendingReason:
    return PendingReason(f"needing more {resource} than any pool's node has", _WAITS_LOCALLY)


def unasked(resource: str) -> PendingReason:
    return PendingReason(
        f"not asking for {resource}, which is forced on cloud nodes", _WAITS_LOCALLY
    )


def limited(limit: str, free: str, capacity: str, by_jobs_ahead: bool) -> PendingReason:
    after = " after the jobs ahead of it" if by_jobs_ahead else ""
    return PendingReason(
        f"waiting for {limit} ({free} of {capacity} free{after})",
        "It counts as demand once enough is free.",
    )


# A node would let it start, but none is bought yet.
PLANNED = PendingReason(
    "taking turns in the slots of its plan", "Its next task starts as one comes free.", True
)
NEXT_BATCH = PendingReason(
    "about to get a node, in the next batch of launches", "A tick follows within seconds.", True
)
MONEY_RETURNING = PendingReason(
    "about to get a node, once money held by others is back", "A tick follows within seconds.", True
)
EC2_UNREADABLE = PendingReason(
    "waiting because EC2 cannot be read", "Each tick tries again. See `gridburst status`.", True
)
PROBING = PendingReason(
    "waiting for one node to prove that it can join, after a failed boot",
    "Buying goes on once that node has joined.",
    True,
)
ON_TRIAL = PendingReason(
    "waiting for its pool's first nodes to show that they can run a job",
    "More are bought once one has.",
    True,
)
POOL_STOPPED = PendingReason(
    "waiting because its pool's nodes could not run jobs, and no more are bought",
    "`gridburst status` has the cause. An admin can mend it, and run `gridburst resume`.",
    True,
)
AT_MAX_NODES = PendingReason(
    "waiting because max_nodes is reached", "It gets a slot as other jobs end.", True
)
NO_ADDRESSES = PendingReason(
    "waiting because the subnets have no address left", "It gets a slot as other jobs end.", True
)
NO_PRICE = PendingReason(
    "waiting because no pool that would do has a price",
    "An admin can set price_per_hour. See `gridburst status`.",
    True,
)
REFUSED = PendingReason(
    "waiting because EC2 lately refused every pool and subnet that would do",
    "EC2 is asked again within half an hour.",
    True,
)
TOO_LONG_FOR_SPOT = PendingReason(
    "expected to run too long for spot to pay, and no other pool has room",
    "It gets a slot as other jobs end.",
    True,
)
ASKING = PendingReason(
    "over budget, and waiting for an approval", "See `gridburst approvals`.", node_helps=True
)
BEHIND_ASKING = PendingReason(
    "waiting because max_nodes would be reached",
    "It gets a slot after the jobs that await an approval.",
    True,
)
DENIED = PendingReason(
    "over budget, and the overrun was not approved",
    "It waits for a free slot, or for the next budget period.",
    True,
)
SHADOW = PendingReason(
    "waiting because shadow mode buys nothing", "It waits for a local slot.", node_helps=True
)


def halted(because: str) -> PendingReason:
    return PendingReason(f"waiting because {because}", "See `gridburst status`.", True)


def patient(patience: Seconds) -> PendingReason:
    return PendingReason(
        "within scaling.max_wait, so a slot may yet come free",
        f"A node is bought if it still waits {duration(patience)} after it was submitted.",
        True,
    )


def summarise(pending_reasons: Mapping[int, PendingReason]) -> tuple[str, ...]:
    """One sentence for each reason to have no slot, rather than one for each job."""
    first_jobs = dict(
        zip(reversed(list(pending_reasons.values())), reversed(list(pending_reasons)), strict=True)
    )
    return tuple(
        f"Job {first_jobs[pending]} is {pending.reason}."
        if count == 1
        else f"Job {first_jobs[pending]} and {counted(count - 1, 'other')} are {pending.reason}."
        for pending, count in Counter(pending_reasons.values()).items()
        if not pending.has_slot
    )
