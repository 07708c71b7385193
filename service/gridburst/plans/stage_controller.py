"""Steer the job that a plan is running: gather the facts, record the course, tell Grid Engine."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.snapshot import Snapshot
from gridburst.budget import totals
from gridburst.cluster.queue import Activity, Queue
from gridburst.cluster.tasks import SINGLE, TaskId, Tasks
from gridburst.common.pools import LOCAL_ONLY
from gridburst.common.units import about, counted, time_of_day
from gridburst.jobs.chains import cap_left
from gridburst.jobs.results import conclude, failed_tasks, runtimes_by_host, tasks_of
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.plans import replan
from gridburst.plans.forecast.outlook import Outlook
from gridburst.plans.operations import close_question
from gridburst.plans.options import Course, Quote
from gridburst.plans.replan import Question, Remedy, Situation, Trouble
from gridburst.plans.stragglers import as_it_stands
from gridburst.plans.tables import PlanRow, payer
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import NodeRow


class StageController:
    def __init__(self, site: Site, plan: PlanRow, jobs: Sequence[JobRow], seen: Snapshot) -> None:
        self._site = site
        self._plan = plan
        self._jobs = jobs
        self._job = job = jobs[-1]
        self._number = job.grid_id or 0
        self._outlook = outlook = Outlook(
            seen, site.settings, payer(plan, job, site.settings.budget)
        )
        self._waiting = [work for work in outlook.queue.pending if work.job == job.grid_id]

    def steer(self) -> None:
        plan, job = self._plan, self._job
        if not (self._waiting or self._outlook.running() or job.finished_at):
            return  # it is newer than the listing, or its results are on their way
        if plan.rerun_tasks:
            self._release()
        elif plan.on_stuck in (Remedy.RESTART, Remedy.REPLACE):
            self._restart_stuck_tasks()
        else:
            now = self._situation()
            course = replan.steer(now)
            if self._record(now, course, replan.question(now, course)):
                self._keep_to(now, course)

    def _release(self) -> None:
        waiting = (task for work in self._waiting for task in work.tasks)
        wanted = set(tasks_of(self._job))
        self._site.grid.release(self._number, Tasks.of(t for t in waiting if t not in wanted))
        self._note_done(rerun_tasks=None)

    def _restart_stuck_tasks(self) -> None:
        """Requeue the stuck tasks. The rest are held and deleted, so `qacct` shows failure."""
        grid, note = self._site.grid, "its owner moved it off a lost or slow host"
        stuck = self._stuck_tasks(self._outlook.queue)
        if stuck and self._plan.stages[self._plan.stage].reruns:
            grid.requeue(stuck, note)
            stuck = sorted(set(stuck) & set(self._stuck_tasks(grid.read_listing())))
        if stuck:
            with self._site.database.write() as session:
                conclude(session, self._job, {task: note for _, task in stuck})
            grid.hold_back(stuck, note)
            grid.delete(stuck)
        self._note_done(on_stuck=None, stuck_hosts=[])

    def _stuck_tasks(self, queue: Queue) -> list[TaskId]:
        there = (work for host in self._plan.stuck_hosts for work in queue.work_on(host))
        return sorted({(w.job, task) for w in there if w.job == self._number for task in w.tasks})

    def _note_done(self, **changes: object) -> None:
        with self._site.database.write() as session:
            plan = session.get_one(PlanRow, self._plan.id)
            for name, value in changes.items():
                setattr(plan, name, value)
        self._site.request_tick()

    def _situation(self) -> Situation:
        plan, job, outlook = self._plan, self._job, self._outlook
        assert plan.terms
        with self._site.database.read() as session:
            failed = len(failed_tasks(session, job, self._site.settings.grid, outlook.now))
            stage = as_it_stands(plan.stages[plan.stage], outlook, runtimes_by_host(session, job))
            spent = totals.spent_by(session, self._jobs)
            own_left = cap_left(session, plan.cap, self._jobs)
        stages = [stage, *plan.stages[plan.stage + 1 :]]
        if failed and plan.on_failure:
            rerun = plan.on_failure is Remedy.RERUN
            stages = replan.with_rerun(stages, failed) if rerun else [stage]
        return Situation(
            outlook=outlook,
            stages=stages,
            deadline=plan.deadline,
            terms=plan.terms,
            spent=spent,
            money=outlook.money if own_left is None else min(outlook.money, own_left),
            failed_tasks=0 if plan.on_failure else failed,
            awaited_hosts=plan.stuck_hosts if plan.on_stuck is Remedy.WAIT else (),
            asked=plan.trouble,
        )

    def _record(self, now: Situation, course: Course, question: Question | None) -> bool:
        """Store the course. Return False, storing nothing, if it has been answered or ended."""
        with self._site.database.write() as session:
            plan = session.get_one(PlanRow, self._plan.id)
            if plan.answers != self._plan.answers or plan.state is not self._plan.state:
                return False
            if course.width != now.terms.width:
                why = (
                    "to keep the deadline" if course.width > now.terms.width else "to keep the cap"
                )
                self._note(session, f"{counted(course.width, 'task')} at once in the cloud, {why}")
                self._site.request_tick()
            plan.terms = replace(now.terms, pool=course.pool, width=course.width)
            plan.estimate, plan.forecast = now.stages[0].estimate, _quote("forecast", course, now)
            self._close_slow_nodes(session, now, course)
            if question:
                self._ask(session, plan, now, course, question)
            elif plan.trouble:
                self._note(session, "its question no longer applies, and is withdrawn")
                close_question(plan)
        return True

    def _close_slow_nodes(self, session: Session, now: Situation, course: Course) -> None:
        """Cordon slow nodes, if the allowance covers booting replacements. Their tasks stay."""
        nodes = self._outlook.cloud_hosts()
        for node in (nodes[host] for host in now.stages[0].slow_hosts):
            boot = node.meter.cost(node.meter.started_at + self._outlook.scaling.boot_time)
            affordable = now.spent + course.forecast.cost + boot <= now.terms.allowance
            if affordable and not node.cordoned_because:
                reason = f"it is far slower than the other hosts of job {self._number}"
                session.get_one(NodeRow, node.id).cordoned_because = reason
                self._note(session, f"{node.host} takes no more tasks, since {reason}")

    def _ask(
        self, session: Session, plan: PlanRow, now: Situation, course: Course, question: Question
    ) -> None:
        is_new, stage = plan.trouble is not question.trouble, now.stages[0]
        plan.trouble, plan.question = question.trouble, self._words(question.trouble, now, course)
        plan.alternatives = [_quote(id_, each, now) for id_, each in question.alternatives.items()]
        if question.trouble in (Trouble.LOST, Trouble.SLOW):
            plan.stuck_hosts, plan.on_stuck = stage.lost_hosts or stage.slow_hosts, None
        if is_new:
            plan.asked_at = self._outlook.now
            self._note(session, plan.question)
            outbox.post(session, self._site.settings, _notice(plan), plan.asked_at)

    def _words(self, trouble: Trouble, now: Situation, course: Course) -> str:
        stage, ahead = now.stages[0], course.forecast
        match trouble:
            case Trouble.LOST:
                hosts = ", ".join(stage.lost_hosts)
                return f"Grid Engine has lost touch with {hosts}. Tasks may still be running there."
            case Trouble.FAILED:
                cause = f" ({self._job.reason})" if self._job.reason else ""
                return f"{counted(now.failed_tasks, 'task')} failed{cause}."
            case Trouble.DEAR:
                cost, accepted = about(now.spent + ahead.cost), about(now.terms.allowance)
                return f"It will cost about {cost}, and you accepted up to {accepted}."
        slow = f"{', '.join(stage.slow_hosts)} is far slower than the other hosts. "
        deadline = time_of_day(now.deadline, self._outlook.now)
        return f"{slow if trouble is Trouble.SLOW else ''}It is likely to end after {deadline}."

    def _keep_to(self, now: Situation, course: Course) -> None:
        """Set the job's `-tc` and `local_only` to suit the course, if any of its tasks waits."""
        grid, config = self._site.grid, self._outlook.queue.config
        if not (work := next((w for w in self._waiting if w.activity is Activity.QUEUED), None)):
            return
        limit = replan.task_limit(self._outlook, now.stages[0], course.width)
        limit += limit and self._outlook.queue.cut_short_tasks()[work.job]
        if work.tasks != SINGLE and limit != self._outlook.queue.task_limits.get(work.job, 0):
            grid.limit_tasks(work.job, limit)
        resources = dict(work.request.resources)
        is_ours = (
            LOCAL_ONLY in config.complexes.keys() - dict(now.stages[0].request.resources).keys()
        )
        if is_ours and (resources.pop(LOCAL_ONLY, None) is None) != bool(course.width):
            resources |= {} if course.width else {LOCAL_ONLY: "true"}
            grid.set_resources([work.job], resources.items())
            self._site.request_tick()

    def _note(self, session: Session, message: str) -> None:
        events.note(session, self._plan.subject, message, self._outlook.now)


def _quote(id_: str, course: Course, now: Situation) -> Quote:
    quote = Quote.of(id_, course, now.deadline, now.money, now.spent)
    return replace(quote, meets_deadline=False) if id_ == Remedy.LEAVE else quote


def _notice(plan: PlanRow) -> Notice:
    title, text = f"{plan.name} needs a decision", plan.question or ""
    return Notice("plan.question", title, text, f"/plans/{plan.label}", [plan.user])
