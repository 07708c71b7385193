"""Gather a snapshot from Grid Engine, EC2 and the database, changing nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from statistics import median_high

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gridburst.autoscaler import halts, requeue
from gridburst.autoscaler.decision.health import is_stopped
from gridburst.autoscaler.decision.snapshot import Node, PoolHealth, Snapshot
from gridburst.autoscaler.enrolment import can_tell_nodes_apart
from gridburst.autoscaler.extensions import Extension, gather_commitments
from gridburst.autoscaler.halts import why_halt
from gridburst.autoscaler.isolation import passed_over
from gridburst.budget import approvals, ledger
from gridburst.budget.groups import check_groups, home_project
from gridburst.clock import Clock
from gridburst.cloud.ec2 import Listing
from gridburst.cloud.limits import LAUNCHED_INSTANCES
from gridburst.cluster.instances import Instance, Power, Tunnel
from gridburst.cluster.queue import Activity, Queue, Request, Work
from gridburst.common.alarms import Alarms
from gridburst.common.settings import Budget, Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Moment, utc
from gridburst.site import Site
from gridburst.store.database import LIVE, live_nodes, site_row
from gridburst.store.job_tables import JobRow
from gridburst.store.tables import BackoffRow, NodeRow

MOST_CALLS = 100
"""EC2 takes two launch calls a second."""


def observe(
    site: Site, extensions: Sequence[Extension], alarms: Alarms, quoted: Iterable[Request] = ()
) -> Snapshot:
    """Take a snapshot. The configuration is also read for the `quoted` requests."""
    warm = _warm_nodes(site.settings, site.clock.now())
    with site.database.read() as session:
        planned = gather_commitments(extensions, session, site.clock.now(), alarms).requests
        # Running jobs are funded up to their queue's limit, and new hosts get the cell's resources.
        if any(warm.values()) or session.scalar(select(NodeRow.id).where(LIVE).limit(1)):
            planned |= {Request(owner="")}
    # The queue is read last, since it is the one whose age can waste money.
    listing: Listing | None = None
    queue: Queue | None = None
    with alarms.catching():
        check_groups(site.settings.budget)
    with alarms.catching():
        site.history.catch_up()
    prices, addresses = site.prices.current(site.clock.now(), alarms), dict[str, int]()
    with alarms.catching():
        listing = _list_instances(site)
        site.clock.align(listing.answered_at)
        addresses = site.cloud.free_addresses(subnets) if (subnets := site.settings.subnets) else {}
    tunnels: tuple[Tunnel, ...] = ()
    with alarms.catching():
        tunnels = site.cloud.tunnels() if listing else ()
    with alarms.catching():
        queue = site.grid.read_queue(planned.union(quoted))
    if queue and queue.unreadable:
        alarms.raise_(passed_over(queue.unreadable, "Grid Engine's listing cannot be read"))

    work = queue.all_work() if queue else []
    with site.database.read() as session:
        row = site_row(session)
        known = recall(session, site.settings.budget, site.clock, extensions, alarms)
        snapshot = replace(
            known,
            queue=queue and _with_what_we_know(session, queue, site.settings),
            instances=_unsettled(session, listing.ours) if listing else None,
            runtimes=site.history.longest(work),
            typical={**site.history.typical(work), **known.typical},
            batches=site.history.siblings(queue, known.now) if queue else {},
            prices=prices,
            addresses=addresses,
            tunnels=tunnels,
            backed_off=_backed_off(session, known.now, alarms),
            health=_pool_health(session, site.settings, alarms),
            runs=site.history.by_host(),
            offered_at=row.offered_at,
            failed_boots=row.failed_boots,
            boot_times={pool: median_high(each) for pool, each in (row.boot_times or {}).items()},
            warm=warm,
            launch_limit=_launch_limit(session, site.settings, known.now),
            lacking_users=_lacking_users(row.lacking_users or {}, site.settings),
        )
    halted = row.paused_because
    if not halted and (
        halted := known.halted_because
        or why_halt(site.settings, snapshot, listing, site.clock.skew())
    ):
        alarms.raise_(f"Nothing is bought, because {halted}.")
    return replace(snapshot, halted_because=halted)


def recall(
    session: Session, budget: Budget, clock: Clock, extensions: Sequence[Extension], alarms: Alarms
) -> Snapshot:
    """Return a snapshot of what the database alone can tell."""
    committed = gather_commitments(extensions, session, now := clock.now(), alarms)
    return Snapshot(
        now=now,
        balances=ledger.read_balances(session, budget, now),
        queue=None,
        instances=None,
        nodes=tuple(map(_as_node, live_nodes(session))),
        approvals=approvals.in_force(session, budget, now),
        typical=committed.typical,
        targets=committed.targets,
        reservations=committed.reservations,
        halted_because=None if committed.is_complete else "plans or contracts cannot be read",
        clock_is_checked=clock.is_checked,
    )


def _warm_nodes(settings: Settings, now: Moment) -> dict[str, int]:
    """Return the nodes to keep warm by pool, from a boot before each stretch of local time."""
    moments = [utc(at).astimezone() for at in (now, now + settings.scaling.boot_time)]
    return {pool.name: max(map(pool.warm_nodes, moments)) for pool in settings.pools if pool.warm}


def _launch_limit(session: Session, settings: Settings, now: Moment) -> int:
    """Return how many instances EC2 would launch now, and a tick has the time to ask for."""
    allowed = LAUNCHED_INSTANCES.tokens(site_row(session).launches_empty_at or 0, now)
    return allowed if can_tell_nodes_apart(session, settings.service) else min(allowed, MOST_CALLS)


def _lacking_users(by_pool: Mapping[str, list[str]], settings: Settings) -> frozenset[str]:
    return frozenset(user for pool in settings.pools for user in by_pool.get(pool.name, ()))


def _backed_off(session: Session, now: Moment, alarms: Alarms) -> frozenset[tuple[str, str]]:
    rows = session.scalars(select(BackoffRow).where(BackoffRow.until > now)).all()
    for row in rows:
        alarms.raise_(f"EC2 refused pool {row.pool}. {row.reason}")
    return frozenset((row.pool, row.subnet) for row in rows)


def _pool_health(session: Session, settings: Settings, alarms: Alarms) -> dict[str, PoolHealth]:
    health = halts.read_health(session, settings)
    for pool in filter(lambda pool: is_stopped(health[pool]), health):
        notice = halts.pool_notice(pool, health[pool])
        alarms.raise_(f"{notice.title}. {notice.text}")
    return health


def _list_instances(site: Site) -> Listing:
    """List our instances, or none if the site has no subnets yet, as in a first preview."""
    if site.settings.pools and not site.settings.subnets:
        return Listing((), 0, site.clock.now())
    return site.cloud.list_instances()


def _with_what_we_know(session: Session, queue: Queue, settings: Settings) -> Queue:
    queue = _less_worn_out(session, _holding_unidentified(session, queue), settings)
    return replace(
        _with_home_projects(queue, settings.budget), cut_short=requeue.held_jobs(session)
    )


def _with_home_projects(queue: Queue, budget: Budget) -> Queue:
    """Give each job without `-P` the project that its owner's Unix group stands for."""
    owners = {work.request.owner for work in queue.all_work()} if budget.projects else ()
    homes = {owner: home_project(budget, owner) for owner in owners}
    if not any(homes.values()):
        return queue

    def at_home(works: Iterable[Work]) -> tuple[Work, ...]:
        return tuple(work._replace(home_project=homes[work.request.owner]) for work in works)

    hosts = {name: replace(host, work=at_home(host.work)) for name, host in queue.hosts.items()}
    return replace(queue, hosts=hosts, pending=at_home(queue.pending))


def _less_worn_out(session: Session, queue: Queue, settings: Settings) -> Queue:
    """Mark a job as not rerunnable once it has had all of its requeues."""
    if not queue.rerunnable:
        return queue
    most = settings.jobs.max_requeues
    worn_out = requeue.worn_out_jobs(session, most) if most else queue.rerunnable
    return replace(queue, rerunnable=queue.rerunnable - worn_out)


def _holding_unidentified(session: Session, queue: Queue) -> Queue:
    """Treat look-alikes of a capped or planned job as held, until we know its number."""
    bound = or_(JobRow.cap.is_not(None), JobRow.plan.is_not(None))
    found = select(JobRow.user, JobRow.name).where(JobRow.watched, JobRow.grid_id.is_(None), bound)
    if not (names := set(map(tuple, session.execute(found)))):
        return queue
    pending = (
        work._replace(activity=Activity.HELD) if (work.request.owner, work.name) in names else work
        for work in queue.pending
    )
    return replace(queue, pending=tuple(pending))


def _unsettled(session: Session, instances: tuple[Instance, ...]) -> tuple[Instance, ...]:
    """Leave out the ended instances that EC2 still lists, but that are fully settled."""
    ended = [each.id for each in instances if each.power in (Power.GOING, Power.GONE)]
    closed = select(NodeRow.instance_id).where(
        NodeRow.instance_id.in_(ended), NodeRow.state == NodeState.TERMINATED
    )
    closed_ids = set(session.scalars(closed)) if ended else set()
    return tuple(instance for instance in instances if instance.id not in closed_ids)


def _as_node(row: NodeRow) -> Node:
    return Node(**{each.name: getattr(row, each.name) for each in fields(Node)})
