"""The cloud as a seller: whole nodes at their whole cost, as far as the caps and pools allow."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.reservations import lead_seconds, node_cost
from gridburst.budget.ledger import read_balances
from gridburst.budget.scopes import Account, Charges
from gridburst.common.billing import NOBODY
from gridburst.common.settings import Pool, Settings
from gridburst.common.units import Micros, Moment
from gridburst.market import holds
from gridburst.market.tables import LOCAL, ContractRow
from gridburst.store.database import site_row
from gridburst.store.nodes import live_nodes


def tradable(pools: Iterable[Pool]) -> dict[str, Pool]:
    """EC2 may reclaim a spot node, so none can be promised."""
    return {pool.name: pool for pool in pools if not pool.spot and pool.name != LOCAL}


class Cloud:
    """What could be booked at one moment. It changes nothing outside itself."""

    def __init__(
        self, session: Session, settings: Settings, prices: Mapping[str, Decimal], now: Moment
    ) -> None:
        self._scaling = settings.scaling
        self._now = now
        self._lead = lead_seconds(settings.scaling)
        self._balances = read_balances(session, settings.budget, now)
        self._bookings = holds.in_force(session, now)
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
        """The orders that cannot be booked after those before them, each with its reason.

        The mechanism takes each slot's supply by itself, but all of them draw on the same money.
        """
        refused: dict[int, str] = {}
        accepted: list[ContractRow] = []
        charged: Charges = Counter()
        for order, contracts in winners.items():
            own, charges = [each for each in contracts if each.nodes], charged.copy()
            for each in own:
                costs = {day: cost * each.nodes for day, cost in each.hold.items()}
                charges.update(self._balances.charges(holds.payer(each.project), costs))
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
        """A node counts from its launch, so bookings that follow each other overlap."""
        spans = [(b.start - self._lead, b.end, b.nodes) for b in self._bookings if b.pool == pool]
        spans += [(c.start - self._lead, c.end, c.nodes) for c in beside if c.service == pool]
        launch = start - self._lead
        moments = {launch, *(since for since, _, _ in spans if launch < since < end)}
        peak = max(sum(n for since, until, n in spans if since <= at < until) for at in moments)
        running = self._unbooked[pool] if launch <= self._now else 0
        return self.pools[pool].max_nodes - peak - running
