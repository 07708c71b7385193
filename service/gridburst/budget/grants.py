"""What people have answered to requests for an overrun, and which jobs each answer binds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gridburst.budget.scopes import Account, Scope
from gridburst.common.states import ApprovalState
from gridburst.common.units import Micros, Moment


@dataclass(frozen=True, slots=True)
class Approval:
    id: int
    scope: Scope
    state: ApprovalState
    jobs: frozenset[int]
    expires_at: Moment
    ceilings: Mapping[Moment, Micros] = field(default_factory=dict)  # by budget period
    closed_at: Moment | None = None
    stopping: frozenset[int] = frozenset()  # its running jobs, which stop without the money
    stops_at: Moment | None = None  # when the first of them does

    def lapses(self, now: Moment) -> bool:
        return self.state is ApprovalState.PENDING and self.expires_at <= now

    def refused_jobs(self, now: Moment) -> frozenset[int]:
        """Return the jobs that got no. An early expiry, as jobs are stopped, answers only those."""
        if self.lapses(now):
            return self.stopping if self.expires_at == self.stops_at else self.jobs
        is_no = self.state in (ApprovalState.DENIED, ApprovalState.EXPIRED)
        return self.jobs if is_no else frozenset()


class Grants:
    def __init__(self, approvals: Sequence[Approval], now: Moment) -> None:
        self._approved = [each for each in approvals if each.state is ApprovalState.APPROVED]
        self._refused = {(each.scope, job) for each in approvals for job in each.refused_jobs(now)}
        self._standing: dict[int, tuple[int, ...]] = {}
        for each in approvals:
            if each.state is not ApprovalState.PENDING or each.lapses(now):
                self._standing |= {job: (*self.standing(job), each.id) for job in each.jobs}

    def standing(self, job: int) -> tuple[int, ...]:
        """Return the answers that name a job. Jobs with the same answers are funded alike."""
        return self._standing.get(job, ())

    def is_refused(self, scope: Scope, job: int) -> bool:
        """Whether this budget has denied the job an overrun, or left its request unanswered."""
        return (scope, job) in self._refused

    def ceiling(self, account: Account, job: int, bought_at: Moment | None = None) -> Micros:
        """Return the total to which approvals let this job take an account, or 0.

        An approval takes the account over its cap, so it also serves a job that runs on a node
        bought before it, at `bought_at`. Otherwise that job could not get one more second.
        """
        if not self._approved:
            return 0
        may_share = bought_at is not None and not self.is_refused(account.scope, job)
        ceilings = (
            each.ceilings.get(account.period, 0)
            for each in self._approved
            if each.scope == account.scope
            and (job in each.jobs or (may_share and (bought_at or 0) <= (each.closed_at or 0)))
        )
        return max(ceilings, default=0)
