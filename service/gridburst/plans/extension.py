"""How plans take part in a tick."""

import re

from sqlalchemy.orm import Session

from gridburst.auth.tokens import Caller
from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.snapshot import CapacityTarget, Snapshot
from gridburst.autoscaler.extensions import Commitments, Extension
from gridburst.budget import approvals
from gridburst.budget.overruns import OverrunRequest
from gridburst.common.alarms import Alarms
from gridburst.common.units import Moment
from gridburst.plans import operations as plans
from gridburst.plans.controller import advance_plans
from gridburst.plans.forecast.outlook import benefit
from gridburst.plans.tables import active_plans, payer, running_jobs
from gridburst.site import Site


class Plans(Extension):
    def commitments(self, session: Session, now: Moment) -> Commitments:
        """Return a capacity target and a run-time estimate for each plan that is running."""
        active = active_plans(session)
        running, targets = running_jobs(session) if active else [], {}
        for plan, job in running:
            assert plan.terms and plan.forecast
            terms, ahead = plan.terms, plan.forecast
            targets[job.grid_id or 0] = CapacityTarget(
                payer(plan, job, self.site.settings.budget),
                terms.pool,
                terms.width,
                ahead.needs,
                ahead.finish_at,
                plan.estimate.funded,
            )
        return Commitments(
            targets=targets,
            typical={(job.user, job.name): int(plan.estimate.seconds) for plan, job in running},
            requests=frozenset(stage.request for plan in active for stage in plan.stages),
        )

    def after_tick(self, snapshot: Snapshot, decision: Decision, alarms: Alarms) -> None:
        for request in decision.overruns:
            with alarms.catching():
                _forecast_benefit(self.site, request, snapshot)
        advance_plans(self.site, snapshot, alarms)

    def event_subject(self, session: Session, caller: Caller, name: str) -> str | None:
        is_plan = re.fullmatch(r"p[0-9]+", name)
        return plans.visible(session, caller, name).subject if is_plan else None


def _forecast_benefit(site: Site, request: OverrunRequest, snapshot: Snapshot) -> None:
    """Note on a pending approval when its jobs would be done with the money, and without it."""
    gain = benefit(request, snapshot, site.settings)
    with site.database.write() as session:
        if row := approvals.pending_for(session, request.scope):
            row.done_if_approved, row.done_if_denied = gain


EXTENSION = Plans
