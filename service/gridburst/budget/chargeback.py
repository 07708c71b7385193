"""Share each node's cost among the jobs that ran on it, by slot-seconds, once a day is over.

Until then each tick charges the jobs that it sees running. The final shares take in boot and idle
time, and the jobs that no tick saw. A spot node's cost is first lowered from its bid to the price
of the time.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from gridburst.budget.ledger import Ledger
from gridburst.cloud.prices import SpotPrices
from gridburst.common.alarms import Alarms
from gridburst.common.billing import NOBODY, Payer, midnight, period_start, split
from gridburst.common.units import DAY, HOUR, Micros, Moment
from gridburst.site import Site
from gridburst.store.tables import NodeBalanceRow, NodeRow, RunRow

UNSHARED = select(NodeRow).where(NodeRow.unshared_from.is_not(None)).order_by(NodeRow.number)
MOST_NODES = 200
"""So many are shared out in one tick."""


def share_out(site: Site, alarms: Alarms) -> None:
    """Share out ended nodes and past days. They are final once accounting has had its time."""
    now, budget = site.clock.now(), site.settings.budget
    recorded_by = now - site.settings.grid.accounting_wait
    is_due = or_(NodeRow.ended_at.is_not(None), NodeRow.unshared_from <= recorded_by - DAY)
    with site.database.read() as session:
        if not (due := session.scalars(UNSHARED.where(is_due).limit(MOST_NODES)).all()):
            return
    markets = _spot_prices(site, due, now, alarms)
    with site.database.write() as session:
        ledgers: dict[Moment, Ledger] = {}
        for node in (session.get_one(NodeRow, each.id) for each in due):
            assert node.unshared_from is not None
            last = node.ended_at or min(recorded_by, node.settled_until) - DAY
            for day in range(node.unshared_from, last + 1, DAY):
                if (period := period_start(budget.period, day)) not in ledgers:
                    ledgers[period] = Ledger(session, budget, now, period)
                _share_day(session, ledgers[period], node, day, markets(node))
            if not node.ended_at or node.ended_at <= recorded_by:
                _close(session, node, None if node.ended_at else midnight(last) + DAY)
        for ledger in ledgers.values():
            ledger.flush()


def _share_day(
    session: Session, ledger: Ledger, node: NodeRow, day: Moment, market: SpotPrices | None
) -> None:
    rows = session.scalars(select(NodeBalanceRow).filter_by(node=node.id, day=day))
    charged = Counter({Payer(r.job, r.user, r.project or None): r.spent for r in rows if r.spent})
    if market and (refund := charged.total() - _spot_cost(node, day, market)) > 0:
        ledger.refund(node, day, refund)
        charged[NOBODY] -= refund
    total = charged.total()
    del charged[NOBODY]
    shares = Counter(split(total, _slot_seconds(session, node, day) or _idle_payers(node, charged)))
    shares.subtract(charged)
    for payer, change in sorted(shares.items(), key=lambda each: each[1]):
        ledger.charge(node, payer, day, change)


def _slot_seconds(session: Session, node: NodeRow, day: Moment) -> Counter[Payer]:
    used, last = Counter[Payer](), node.ended_at or node.settled_until
    runs = select(RunRow).filter_by(node=node.id).order_by(RunRow.started_at)
    for run in () if node.reservation else session.scalars(runs):  # its buyer pays for it all
        start, end = run.accounted_start or run.started_at, min(run.ended_at or last, last)
        if start < day + DAY and end >= day:
            seconds = max(min(end, day + DAY) - max(start, day), 1)
            used[Payer(run.job, run.user, run.project)] += run.slots * seconds
    return used


def _idle_payers(node: NodeRow, charged: Counter[Payer]) -> Counter[Payer]:
    """A day without a job goes to the job that the node was bought for, or else as it stands."""
    return Counter([node.payer]) if node.payer in charged or not charged else charged


def _spot_cost(node: NodeRow, day: Moment, market: SpotPrices) -> Micros:
    """Return what the day cost at the market's prices, each of which is at most the bid."""
    meter, last = node.meter, node.meter.boundary(node.ended_at or node.settled_until)
    start = meter.boundary(day) if day > meter.started_at else meter.started_at
    end = min(meter.boundary(day + DAY), last)
    saved = sum(
        max((node.bid or 0) - price, 0) * seconds for price, seconds in market.between(start, end)
    )
    return meter.accrual_by_day(start, end).get(day, 0) - saved // HOUR


def _spot_prices(
    site: Site, nodes: Sequence[NodeRow], now: Moment, alarms: Alarms
) -> Callable[[NodeRow], SpotPrices | None]:
    """Look up the spot nodes' markets. Where that fails, the bid stands."""
    found, spot = {}, [node for node in nodes if node.bid and node.zone and node.instance_type]
    since = min((max(node.launched_at, node.unshared_from or 0) for node in spot), default=now)
    with alarms.catching():
        for kind, zone in {(node.instance_type or "", node.zone or "") for node in spot}:
            found[kind, zone] = site.cloud.prices.spot_history(kind, zone, since)
    return lambda node: found.get((node.instance_type or "", node.zone or "")) if node.bid else None


def _close(session: Session, node: NodeRow, unshared_from: Moment | None) -> None:
    done = delete(RunRow).filter_by(node=node.id)
    session.execute(done.where(RunRow.ended_at < unshared_from) if unshared_from else done)
    node.unshared_from = unshared_from and max(unshared_from, node.unshared_from or 0)
