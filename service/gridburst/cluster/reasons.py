"""Why a job is pending: a code for programs, and a text and a next step for people."""

from collections import Counter
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from gridburst.common.billing import Payer
from gridburst.common.units import Moment, counted, time_of_day

_STARTS = "Grid Engine should start it at its next scheduling run."
WAITS_LOCALLY = "It waits for a local slot."
NEVER_STARTS = "Change its requests with `qalter`, or delete it with `qdel`."
_HELPS, _HAS_SLOT = 1, 2


class Code(Enum):
    """A kind of reason. Its text completes "Job 7 is …"."""

    def __init__(self, text: str, next_step: str, flags: int = 0) -> None:
        self.text, self.next_step = text, next_step
        self.node_helps = bool(flags & _HELPS)  # a new node would let the job start
        self.has_slot = bool(flags & _HAS_SLOT)  # a slot is free for it, or is on its way

    __hash__ = object.__hash__  # Enum's own is slow, and a long queue hashes one for each job

    UNSEEN = "newer than any that the last tick saw", "The next tick says what happens to it."

    # It has a slot.
    RUNNING = "running", "Nothing of it is waiting.", _HAS_SLOT
    AT_RISK = (
        "running at risk: its money runs out at about {when}, and it would then be stopped",
        "It needs an approval, if `gridburst approvals` lists one, or else an admin's top-up.",
        _HAS_SLOT,
    )
    TRIED_AT_RISK = (
        "about to start at risk, since its budget covers its likely cost but not its worst case",
        "It is stopped if the money runs out. A shorter h_rt would let more such jobs start.",
        _HELPS | _HAS_SLOT,
    )
    LOCAL_SLOT = "in line for a free local slot", _STARTS, _HAS_SLOT
    CLOUD_SLOT = "in line for a free slot on a cloud node", _STARTS, _HAS_SLOT
    BOOTING = (
        "waiting for a node to boot",
        "It starts once the node has joined.",
        _HELPS | _HAS_SLOT,
    )

    # No node would let it start.
    HELD = "on hold, by `qhold` or -h", "It waits for `qrls`."
    DEPENDENT = "on hold until the jobs that it depends on have ended", "Nothing needs doing."
    IN_ERROR = "in error (Eqw)", "`qstat -j` gives the cause, and `qmod -cj` clears it."
    UNREADABLE = (
        "passed over, since its entry in the queue cannot be understood",
        "It waits for a free slot. `qstat -j` shows what it asks for.",
    )
    POSTPONED = "not due to start yet (-a)", "It counts as demand once its time has come."
    IN_RESERVATION = (
        "waiting for its advance reservation (-ar)",
        "It can start only in the reserved slots.",
    )
    AT_TASK_LIMIT = (
        "running as many tasks as -tc or max_aj_instances allows",
        "A task starts as another ends.",
    )
    LOCAL_ONLY = "kept on local hosts (local_only)", WAITS_LOCALLY
    NOT_OPTED_IN = (
        "kept on local hosts, since the cloud is opt-in here",
        "It waits for a local slot. A job that is submitted with `-l cloud` may have a node.",
    )
    NO_ACCOUNT = (
        "kept on local hosts, since nodes cannot have its owner's account as it is on campus",
        "It waits for a local slot. An admin can mend the account, and run `gridburst resume`.",
    )
    SCARCE = "asking for nothing that pool {pool} is kept for, and fits no other", WAITS_LOCALLY
    OFF_MOUNTS = (
        "set to use a file or run in a folder that cloud nodes do not mount",
        "It waits for a local slot. An admin can add the folder as a [[mount]].",
    )
    NO_POOL = "waiting, and the settings have no pool", WAITS_LOCALLY
    NO_ENVIRONMENT = (
        "asking for slots that no parallel environment on cloud nodes can give",
        WAITS_LOCALLY,
    )
    OTHER_QUEUE = "tied to a queue or host that cloud nodes are not in", WAITS_LOCALLY
    NO_ACCESS = "kept off cloud nodes by an access or project list", WAITS_LOCALLY
    TOO_LARGE = "too large for every pool", WAITS_LOCALLY
    NOT_FOR_SPOT = (
        "kept off spot nodes, since it or another waiting job of its owner is not rerunnable",
        "It waits for a local slot, or for `qalter -r y` on those jobs.",
    )
    DECLINED = (
        "passed over, since Grid Engine did not use a free cloud slot (qstat -j says why)",
        "It buys nothing for six hours, or until `gridburst resume`.",
    )
    CUT_SHORT = (
        "on hold after being cut short ({cause})",
        "Check its output. `qrls {job}` runs it again from the start, and `qdel {job}` gives it "
        "up, which releases the jobs that depend on it.",
    )
    QUEUE_CLOSED = (
        "waiting for the queue {queue}, which {cause}",
        "It counts as demand once that ends.",
    )
    LACKING = "asking for {resource}={value}, which no pool can give", WAITS_LOCALLY
    TOO_MUCH = "needing more {resource} than any pool's node has", WAITS_LOCALLY
    UNASKED = "not asking for {resource}, which is forced on cloud nodes", WAITS_LOCALLY
    LIMITED = (
        "waiting for {limit} ({free} of {capacity} free{after})",
        "It counts as demand once enough is free.",
    )

    # A node would let it start, but none is bought yet.
    PLANNED = (
        "taking turns in the slots of its plan",
        "Its next task starts as one comes free.",
        _HELPS,
    )
    NEXT_BATCH = (
        "about to get a node, in the next batch of launches",
        "A tick follows within seconds.",
        _HELPS,
    )
    MONEY_RETURNING = (
        "about to get a node, once money held by others is back",
        "A tick follows within seconds.",
        _HELPS,
    )
    RENEWAL_UNHEARD = (
        "about to get a slot, once a node has heard that its lease is renewed",
        "A tick follows within seconds.",
        _HELPS | _HAS_SLOT,
    )
    EC2_UNREADABLE = (
        "waiting because EC2 cannot be read",
        "Each tick tries again. See `gridburst status`.",
        _HELPS,
    )
    PROBING = (
        "waiting for one node to prove that it can join, after a failed boot",
        "Buying goes on once that node has joined.",
        _HELPS,
    )
    ON_TRIAL = (
        "waiting for its pool's first nodes to show that they can run a job",
        "More are bought once one has.",
        _HELPS,
    )
    POOL_STOPPED = (
        "waiting because its pool's nodes could not run jobs, and no more are bought",
        "`gridburst status` has the cause. An admin can mend it, and run `gridburst resume`.",
        _HELPS,
    )
    AT_MAX_NODES = (
        "waiting because max_nodes is reached",
        "It gets a slot as other jobs end.",
        _HELPS,
    )
    NO_ADDRESSES = (
        "waiting because the subnets have no address left",
        "It gets a slot as other jobs end.",
        _HELPS,
    )
    NO_PRICE = (
        "waiting because no pool that would do has a price",
        "An admin can set price_per_hour. See `gridburst status`.",
        _HELPS,
    )
    REFUSED = (
        "waiting because EC2 lately refused every pool and subnet that would do",
        "EC2 is asked again within half an hour.",
        _HELPS,
    )
    TOO_LONG_FOR_SPOT = (
        "expected to run too long for spot to pay, and no other pool has room",
        "It gets a slot as other jobs end.",
        _HELPS,
    )
    ASKING = "over budget, and waiting for an approval", "See `gridburst approvals`.", _HELPS
    DENIED = (
        "over budget, and the overrun was not approved",
        "It waits for a local slot, for money within the cap, or for an admin's top-up.",
        _HELPS,
    )
    OVER_BUDGET = (
        "over budget, while the money is set aside for other jobs",
        "It gets what they leave unspent.",
        _HELPS,
    )
    BEHIND_UNFUNDED = (
        "waiting because its owner's job {job} has no money, and would take its node",
        "Give job {job} a longer h_rt than this one, or hold it with `qhold {job}`.",
        _HELPS,
    )
    SHADOW = "waiting because shadow mode buys nothing", WAITS_LOCALLY, _HELPS
    HALTED = "waiting because {cause}", "See `gridburst status`.", _HELPS
    PATIENT = (
        "within scaling.max_wait, so a slot may yet come free",
        "A node is bought if it still waits {patience} after it was submitted.",
        _HELPS,
    )


class PendingReason(NamedTuple):
    code: Code
    text: str
    next_step: str


@lru_cache(maxsize=1024)
def because(code: Code, **details: object) -> PendingReason:
    """Return the reason with this code, with the details filled into its wording."""
    return PendingReason(code, code.text.format(**details), code.next_step.format(**details))


def with_risks(
    reasons: Mapping[int, PendingReason], at_risk: Mapping[Payer, Moment], now: Moment
) -> dict[int, PendingReason]:
    """Add a warning for each job at risk. One with waiting tasks keeps its reason for those."""
    warned = dict(reasons)
    for (job, _, _), stops_at in at_risk.items():
        warned[job] = risk = because(Code.AT_RISK, when=time_of_day(stops_at, now))
        if waits := reasons.get(job):
            text = f"{risk.text}. It is also {waits.text}"
            warned[job] = PendingReason(waits.code, text, f"{risk.next_step} {waits.next_step}")
    return warned


def summarise(reasons: Mapping[int, PendingReason]) -> tuple[str, ...]:
    """Write one sentence for each reason to have no slot, naming the first job that has it."""
    first_jobs = dict(zip(reversed(list(reasons.values())), reversed(list(reasons)), strict=True))
    return tuple(
        note_on(first_jobs[reason], count, reason.text)
        for reason, count in Counter(reasons.values()).items()
        if not reason.code.has_slot
    )


def note_on(first_job: int, jobs: int, text: str) -> str:
    others = f"and {counted(jobs - 1, 'other')} are" if jobs > 1 else "is"
    return f"Job {first_job} {others} {text}."
