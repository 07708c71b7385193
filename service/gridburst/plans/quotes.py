"""Price the ways to meet a deadline, and take a person's choice of one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import func, select

from gridburst.auth.tokens import Caller
from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.autoscaler.extensions import load_extensions
from gridburst.autoscaler.observe import observe
from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.queue import Queue, Request
from gridburst.cluster.reasons import PendingReason
from gridburst.cluster.tasks import Tasks
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Conflict, Forbidden, Invalid, TooOften, Unavailable
from gridburst.common.pools import LOCAL_ONLY
from gridburst.common.settings import Settings
from gridburst.common.units import DAY, MINUTE, Micros, Moment, Seconds, duration, time_of_day
from gridburst.grid.script import Submission, Understood
from gridburst.jobs.operations import Job
from gridburst.jobs.submit import refuse_root
from gridburst.plans import operations as plans
from gridburst.plans.controller import start_job
from gridburst.plans.forecast.estimates import first_estimate
from gridburst.plans.forecast.finish import Stage
from gridburst.plans.forecast.outlook import Outlook
from gridburst.plans.operations import Plan
from gridburst.plans.options import Quote, courses, fastest, options
from gridburst.plans.replan import Terms, task_limit
from gridburst.plans.states import PlanState
from gridburst.plans.tables import PlanRow, payer
from gridburst.site import Site
from gridburst.store import events

QUOTES_A_MINUTE = 20
"""For each user, since each quote reads the whole queue."""
FARTHEST_DEADLINE: Seconds = 366 * DAY


class Step(NamedTuple):
    submission: Submission
    task_runtime: float | None


def offer(
    site: Site, caller: Caller, steps: Sequence[Step], deadline: Moment, cap: Micros | None
) -> Plan:
    """Price a plan's options. Nothing is submitted or reserved until one is accepted."""
    refuse_root(site.settings, caller.user)
    if not 0 < deadline - site.clock.now() <= FARTHEST_DEADLINE:
        raise Invalid("The deadline must be ahead, by at most a year.")
    _check_rate(site, caller)
    scripts = [site.grid.verify(caller.user, step.submission) for step in steps]
    snapshot = _look(site, [each.request(caller.user, {}) for each in scripts])
    config = (snapshot.queue or Queue()).config
    stages = [
        _stage(site, caller, script, step, config)
        for script, step in zip(scripts, steps, strict=True)
    ]
    plan = PlanRow(
        state=PlanState.OFFERED,
        user=caller.user,
        name=scripts[0].name,
        deadline=deadline,
        cap=cap,
        stages=stages,
        submissions=[asdict(step.submission) for step in steps],
        estimate=stages[0].estimate,
    )
    _price(site.settings, plan, snapshot)
    with site.database.write() as session:
        session.add(plan)
    return plans.get_plan(site.database, caller, plan.label)


def accept(site: Site, caller: Caller, name: str, option: str) -> Job:
    """Price the offer afresh, and submit its first job. A repeat returns the same job."""
    with site.database.read() as session:
        plan = plans.visible(session, caller, name)
    if plan.user != caller.user:
        raise Forbidden(f"Only {plan.user} may accept plan {plan.label}.")
    if plan.state is PlanState.OFFERED:
        plan = _activate(site, plan, option)
    if not plan.accepted or plan.accepted.id != option:
        raise Conflict(f"Another option of plan {plan.label} has been accepted already.")
    return Job.of(start_job(site, plan.id, number=1))


def _activate(site: Site, seen: PlanRow, option: str) -> PlanRow:
    quotes = {quote.id: quote for quote in seen.quotes}
    if not (chosen := quotes.get(option)):
        raise Invalid(f"Plan {seen.label} has the options {', '.join(quotes) or 'none'}.")
    outlook = _price(site.settings, seen, _look(site, [stage.request for stage in seen.stages]))
    fresh = next((quote for quote in seen.quotes if quote.id == option), None)
    with site.database.write() as session:
        plan = session.get_one(PlanRow, seen.id)
        if plan.state is not PlanState.OFFERED:
            return plan
        plan.quotes, plan.quoted_at, plan.reason = seen.quotes, seen.quoted_at, seen.reason
        if fresh and chosen.is_honoured_by(fresh):
            plan.accepted, plan.forecast, plan.jobs_due = chosen, fresh, 1
            plan.terms = Terms(fresh.pool, fresh.width, chosen.most_cost, fresh.meets_deadline)
            plan.task_limit = task_limit(outlook, plan.stages[0], fresh.width)
            events.transition(
                session, plan, PlanState.ACTIVE, f"option {option} accepted", outlook.now
            )
            return plan
    raise Conflict(f"Things have changed, so plan {seen.label} has new prices. Choose again.")


def _check_rate(site: Site, caller: Caller) -> None:
    lately = (PlanRow.user == caller.user, PlanRow.quoted_at > site.clock.now() - MINUTE)
    with site.database.read() as session:
        if (session.scalar(select(func.count()).where(*lately)) or 0) >= QUOTES_A_MINUTE:
            raise TooOften(f"The limit is {QUOTES_A_MINUTE} quotes a minute. Try again shortly.")


def _look(site: Site, requests: Iterable[Request]) -> Snapshot:
    alarms = Alarms()
    snapshot = observe(site, load_extensions(site), alarms, quoted=requests)
    if snapshot.queue is None:
        raise Unavailable(f"Nothing can be priced. {' '.join(alarms.messages)}")
    return snapshot


def _stage(
    site: Site, caller: Caller, script: Understood, step: Step, config: ClusterConfig
) -> Stage:
    request, given = script.request(caller.user, config.complexes), step.task_runtime
    if not site.settings.nodes_see(script.directory):
        request = request._replace(resources=(*request.resources, (LOCAL_ONLY, "true")))
    if request.project and config.projects is not None and request.project not in config.projects:
        raise Invalid(f"There is no project {request.project}. `qconf -sprjl` lists them.")
    if script.waits(step.submission.script):
        raise Invalid(
            f"{script.name} has a hold or -a, so its start cannot be planned. Remove it, and "
            "give jobs that depend on each other as one chain."
        )
    if given and request.time_limit and given > request.time_limit:
        limit = duration(request.time_limit)
        raise Invalid(f"{script.name} would be killed at its h_rt of {limit}. Raise that first.")
    history, assumed = site.history.runs(caller.user, script.name), site.settings.scaling
    by_default = all(queue.reruns for queues in config.queues.values() for queue in queues)
    return Stage(
        request=request,
        tasks=len(Tasks.parse(script.tasks)),
        estimate=first_estimate(given, history, request.time_limit, assumed.likely_runtime),
        most_at_once=script.task_limit,
        reruns=bool(config.queues) and by_default if script.reruns is None else script.reruns,
    )


def _price(settings: Settings, plan: PlanRow, snapshot: Snapshot) -> Outlook:
    """Set the plan's quotes, and its reason if none of them meets the deadline."""
    outlook = Outlook(snapshot, settings, payer(plan, None, settings.budget))
    money = outlook.money if plan.cap is None else min(outlook.money, plan.cap)
    halted = "shadow mode is on" if settings.scaling.shadow else snapshot.halted_because
    found = [each for each in courses(outlook, plan.stages) if not (halted and each.width)]
    plan.quotes = [
        Quote.of(kind, course, plan.deadline, money)
        for kind, course in options(found, plan.deadline, money).items()
    ]
    plan.quoted_at, plan.reason = snapshot.now, None
    if not any(quote.meets_deadline for quote in plan.quotes):
        needs = [outlook.need(stage.request) for stage in plan.stages]
        causes = [f" It is {need.text}." for need in needs if isinstance(need, PendingReason)]
        causes += [f" No node can be bought, because {halted}."] if halted else []
        plan.reason = "Nothing is sure to meet the deadline."
        if best := fastest(found):
            likely, latest = (time_of_day(at, snapshot.now) for at in best.forecast[1:3])
            plan.reason += f" The earliest finish is about {likely}, and could be {latest}."
        else:
            plan.reason = "No host could run it."
        plan.reason += "".join(causes[:1])
    return outlook
