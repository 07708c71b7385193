"""Gather a snapshot from Grid Engine, EC2 and the database, changing nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gridburst.autoscaler import interruptions, notices, pools
from gridburst.autoscaler.decision.health import is_stopped
from gridburst.autoscaler.decision.snapshot import Node, Snapshot
from gridburst.autoscaler.isolation import passed_over
from gridburst.budget import approvals, ledger
from gridburst.clock import TOLERATED_SKEW
from gridburst.cloud.ec2 import Listing
from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.instances import Instance, Power, Tunnel
from gridburst.cluster.queue import Activity, Queue, Request
from gridburst.common.alarms import Alarms
from gridburst.common.settings import Settings
from gridburst.common.states import NodeState
from gridburst.common.units import MINUTE, Seconds, counted, duration
from gridburst.market import holds
from gridburst.plans.tables import active_plans, running_jobs, target
from gridburst.site import Site
from gridburst.store.database import site_row
from gridburst.store.nodes import live_nodes
from gridburst.store.tables import BackoffRow, JobRow, NodeRow

BREAKER_FAILURES = 3


def observe(
    site: Site, alarms: Alarms, blind_seconds: Seconds = 0, quoted: Iterable[Request] = ()
) -> Snapshot:
    """`quoted` are requests whose rules are wanted although no job has made them yet."""
    with site.database.read() as session:
        planned = {stage.request for plan in active_plans(session) for stage in plan.stages}
    if site.has_bookings:
        planned.add(Request(owner=""))  # a booked node needs the rules though no job waits
    # The queue is read last, since it is the one whose age can waste money.
    listing: Listing | None = None
    queue: Queue | None = None
    with alarms.catching():
        site.history.catch_up()
    prices, addresses = site.prices.current(site.clock.now(), alarms), dict[str, int]()
    with alarms.catching():
        listing = _list_instances(site)
        site.clock.align(listing.answered_at)
        addresses = site.cloud.free_addresses() if site.settings.cloud.subnets else {}
    tunnels: tuple[Tunnel, ...] = ()
    with alarms.catching():
        tunnels = site.cloud.tunnels() if listing else ()
    with alarms.catching():
        queue = site.grid.read_queue(planned.union(quoted))
    if queue and queue.unreadable:
        alarms.raise_(passed_over(queue.unreadable, "Grid Engine's listing cannot be read"))

    work = queue.all_work() if queue else []
    with site.database.read() as session:
        row, known = site_row(session), recall(site, session)
        rests = session.scalars(select(BackoffRow).where(BackoffRow.until > known.now)).all()
        for rest in rests:
            alarms.raise_(f"EC2 refused pool {rest.pool}. {rest.reason}")
        health = pools.read_health(session, site.settings)
        for pool in filter(lambda pool: is_stopped(health[pool]), health):
            notice = notices.pool_stopped(pool, health[pool])
            alarms.raise_(f"{notice.title}. {notice.text}")
        running = running_jobs(session)
        estimates = {(job.user, job.name): plan.estimate for plan, job in running}
        return replace(
            known,
            queue=queue and _with_what_we_know(session, queue, site.settings),
            instances=_unsettled(session, listing.ours) if listing else None,
            runtimes=site.history.longest(work) | {k: e.funded for k, e in estimates.items()},
            typical=site.history.typical(work) | {k: int(e.seconds) for k, e in estimates.items()},
            targets={job.grid_id or 0: target(plan, job) for plan, job in running},
            prices=prices,
            addresses=addresses,
            tunnels=tunnels,
            backed_off=frozenset((rest.pool, rest.subnet) for rest in rests),
            health=health,
            runs=site.history.by_host(),
            offered_at=row.offered_at,
            failed_boots=row.failed_boots,
            halted_because=row.paused_because
            or _doubt(site, listing, tunnels, queue, row.failed_boots, alarms),
            blind_seconds=blind_seconds,
        )


def recall(site: Site, session: Session) -> Snapshot:
    """What the database alone can tell."""
    budget, now = site.settings.budget, site.clock.now()
    return Snapshot(
        now=now,
        balances=ledger.read_balances(session, budget, now),
        queue=None,
        instances=None,
        nodes=tuple(map(as_node, live_nodes(session))),
        approvals=approvals.in_force(session, budget, now),
        reservations=holds.in_force(session, now) if site.has_bookings else (),
        clock_is_checked=site.clock.is_checked,
    )


def _list_instances(site: Site) -> Listing:
    """A preview, or shadow mode, can be had before there is an AWS account."""
    if site.settings.pools and not site.settings.cloud.subnets:
        return Listing((), 0, site.clock.now())
    return site.cloud.list_instances()


def _doubt(
    site: Site,
    listing: Listing | None,
    tunnels: Sequence[Tunnel],
    queue: Queue | None,
    failed_boots: int,
    alarms: Alarms,
) -> str | None:
    """A reason to think that money spent now would be wasted, or wrongly counted."""
    doubt = None
    if (skew := site.clock.skew()) > TOLERATED_SKEW:
        doubt = f"the system clock is about {duration(skew // MINUTE * MINUTE)} off; set it right"
    elif listing and listing.foreign:
        doubt = (
            f"another database has {counted(listing.foreign, 'instance')} running under this "
            "cloud.cluster; give each installation its own name, or let them end"
        )
    elif listing and site.settings.cloud.vpn_connection and not any(t.up for t in tunnels):
        doubt = "no tunnel of the VPN is known to be up"
    elif failed_boots >= BREAKER_FAILURES:
        doubt = (
            f"{failed_boots} nodes in a row failed to join; see `gridburst nodes --all` and "
            "`gridburst console NODE`, mend the cause, then `gridburst resume`"
        )
    elif queue:
        doubt = _misfit(site.settings, queue.config)
    if doubt:
        alarms.raise_(f"Nothing is bought, because {doubt}.")
    return doubt


def _misfit(settings: Settings, config: ClusterConfig) -> str | None:
    """Grid Engine would refuse a new host, which would then bill without ever joining."""
    if config.projects is None:
        return None
    if unknown := sorted(set(settings.local_only.projects) - config.projects):
        return f"local_only.projects names {unknown[0]}, which `qconf -sprjl` does not list"
    for pool in settings.pools:
        if unknown := sorted(pool.resources.keys() - config.complexes.keys()):
            return (
                f"pool {pool.name} has the resource {unknown[0]}, which `qconf -sc` does not list"
            )
    return None


def _with_what_we_know(session: Session, queue: Queue, settings: Settings) -> Queue:
    queue = _less_worn_out(session, _holding_unidentified(session, queue), settings)
    return replace(queue, cut_short=interruptions.held_jobs(session))


def _less_worn_out(session: Session, queue: Queue, settings: Settings) -> Queue:
    """A job that has had all its requeues would fail at the next, so it is no longer rerunnable."""
    if not queue.rerunnable:
        return queue
    most = settings.jobs.max_requeues
    worn_out = interruptions.worn_out_jobs(session, most) if most else queue.rerunnable
    return replace(queue, rerunnable=queue.rerunnable - worn_out)


def _holding_unidentified(session: Session, queue: Queue) -> Queue:
    """A job's cap and plan apply once we know its number. Until then look-alikes buy nothing."""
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
    """Leave out the ended instances that EC2 still lists, but whose books are closed."""
    ended = [each.id for each in instances if each.power in (Power.GOING, Power.GONE)]
    closed = select(NodeRow.instance_id).where(
        NodeRow.instance_id.in_(ended), NodeRow.state == NodeState.TERMINATED
    )
    closed_ids = set(session.scalars(closed)) if ended else set()
    return tuple(instance for instance in instances if instance.id not in closed_ids)


def as_node(row: NodeRow) -> Node:
    return Node(
        id=row.id,
        pool=row.pool,
        subnet=row.subnet,
        slots=row.slots,
        state=row.state,
        meter=row.meter,
        payer=row.payer,
        lease_until=row.lease_until,
        told_until=row.told_until,
        settled_until=row.settled_until,
        called_at=row.called_at,
        instance_id=row.instance_id,
        host=row.host,
        ended_at=row.ended_at,
        heard_at=row.heard_at,
        reports_busy=row.reports_busy,
        fault=row.fault,
        cordoned_because=row.cordoned_because,
        reservation=row.reservation,
        image=row.image,
        usefulness=row.usefulness,
        retire_margin=row.retire_margin,
    )
