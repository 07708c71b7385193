"""The cloud as a seller: whole nodes at their whole cost, as far as the caps and pools allow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.reservations import lead_seconds, node_cost
from gridburst.autoscaler.decision.snapshot import CapacityReservation
from gridburst.budget.ledger import Ledger, read_balances
from gridburst.budget.scopes import Account, Charges
from gridburst.common.billing import NOBODY, Payer
from gridburst.common.pools import Pool
from gridburst.common.settings import Settings
from gridburst.common.units import Micros, Moment
from gridburst.market.auction.pricing import apportion
from gridburst.market.tables import BINDING, LOCAL, ContractRow, ContractState, TradeRow
from gridburst.store.database import live_nodes, site_row
from gridburst.store.tables import NodeRow

_IN_FORCE = (
    select(ContractRow)
    .where(
        ContractRow.state.in_(BINDING), ContractRow.nodes > 0, ContractRow.end > bindparam("now")
    )
    .order_by(ContractRow.id)
)


def tradable(pools: Iterable[Pool]) -> dict[str, Pool]:
    """Return the pools that can be sold: not spot ones, whose nodes EC2 may reclaim."""
    return {pool.name: pool for pool in pools if not pool.spot and pool.name != LOCAL}


class Cloud:
    """The nodes that could be reserved at one moment. It changes nothing."""

    def __init__(
        self, session: Session, settings: Settings, prices: Mapping[str, Decimal], now: Moment
    ) -> None:
        self._scaling = settings.scaling
        self._now = now
        self._lead = lead_seconds(settings.scaling)
        self._balances = read_balances(session, settings.budget, now)
        self._bookings = in_force(session, now)
        self._unbooked = Counter(node.pool for node in live_nodes(session) if not node.reservation)
        is_buying = not (site_row(session).paused_because or settings.scaling.shadow)
        self.pools = tradable(
            pool for pool in settings.priced_pools(prices) if pool.price_per_hour and is_buying
        )
        self.ready_at = now + self._lead

    def cost(self, pool: str, start: Moment, end: Moment) -> dict[Moment, Micros]:
        return node_cost(self.pools[pool], start, end, self._scaling)

    def nodes_for_sale(self, pool: str, start: Moment, end: Moment) -> int:
        charges = self._balances.charges(NOBODY, self.cost(pool, start, end))
        affordable = min(self._left(account) // cost for account, cost in charges.items())
        return min(affordable, self._free_nodes(pool, start, end, ()))

    def refusals(self, winners: Mapping[int, Sequence[ContractRow]]) -> dict[int, str]:
        """Return the orders that cannot be booked after those before them, and why.

        The mechanism takes each slot's supply by itself, but all of them draw on the same money.
        """
        refused: dict[int, str] = {}
        accepted: list[ContractRow] = []
        charged: Charges = Counter()
        for order, contracts in winners.items():
            own, charges = [each for each in contracts if each.nodes], charged.copy()
            for each in own:
                costs = {day: cost * each.nodes for day, cost in each.hold.items()}
                charges.update(self._balances.charges(payer(each.project), costs))
            beside = [*accepted, *own]
            if over := [account for account in charges if charges[account] > self._left(account)]:
                refused[order] = f"its nodes would pass the {over[0].scope} cap"
            elif any(self._free_nodes(c.service, c.start, c.end, beside) < 0 for c in own):
                refused[order] = "its nodes would pass their pool's max_nodes"
            else:
                accepted, charged = beside, charges
        return refused

    def _left(self, account: Account) -> Micros:
        """Return what is left under the cap. An approved overrun is not for sale."""
        used = self._balances.spent[account] + self._balances.reserved[account]
        return max(self._balances.left(account, used), 0)

    def _free_nodes(
        self, pool: str, start: Moment, end: Moment, beside: Iterable[ContractRow]
    ) -> int:
        """Return the room under `max_nodes`. A node counts from its launch, before its start."""
        spans = [(b.start - self._lead, b.end, b.nodes) for b in self._bookings if b.pool == pool]
        spans += [(c.start - self._lead, c.end, c.nodes) for c in beside if c.service == pool]
        launch = start - self._lead
        moments = {launch, *(since for since, _, _ in spans if launch < since < end)}
        peak = max(sum(n for since, until, n in spans if since <= at < until) for at in moments)
        running = self._unbooked[pool] if launch <= self._now else 0
        return self.pools[pool].max_nodes - peak - running


def in_force(session: Session, now: Moment) -> tuple[CapacityReservation, ...]:
    return tuple(
        CapacityReservation(
            id=row.id,
            pool=row.service,
            nodes=row.nodes,
            start=row.start,
            end=row.end,
            payer=payer(row.project),
            hold=row.hold,
            holds=row.holds,
            is_reserved=row.state is ContractState.DELIVERED,
        )
        for row in session.scalars(_IN_FORCE, {"now": now})
    )


def hold(row: ContractRow, ledger: Ledger) -> bool:
    """Hold the money for all of a contract's nodes, unless that would pass a cap."""
    return ledger.hold(row.id, payer(row.project), _cost(row, row.holds))


def release(row: ContractRow, ledger: Ledger, nodes: int) -> None:
    ledger.release(row.id, payer(row.project), _cost(row, nodes))
    row.holds -= nodes


def reprice(row: ContractRow, trades: Sequence[TradeRow], amount: Micros) -> None:
    row.amount = amount
    for trade, share in zip(trades, apportion(amount, [1] * len(trades)), strict=True):
        trade.amount = share


def billed(session: Session, row: ContractRow, now: Moment) -> Micros:
    """Return what a contract's nodes have cost so far."""
    nodes = (node for node in nodes_of(session, row) if node.instance_id)
    return sum(node.meter.cost(node.ended_at or now) for node in nodes)


def payer(project: str) -> Payer:
    return Payer(job=0, user="", project=project)


def nodes_of(session: Session, row: ContractRow) -> Sequence[NodeRow]:
    """Return the nodes that were launched for a contract, ended ones too."""
    if not row.nodes:
        return ()
    return session.scalars(
        select(NodeRow).filter_by(reservation=row.id).order_by(NodeRow.number)
    ).all()


def _cost(row: ContractRow, nodes: int) -> dict[Moment, Micros]:
    return {day: cost * nodes for day, cost in row.hold.items() if nodes}
