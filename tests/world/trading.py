"""A world with a market: physics holds the local slots, and two other projects have credits."""

from collections import Counter
from decimal import Decimal

from gridburst.common.units import HOUR, micros
from gridburst.market import orders, projects, reports
from gridburst.market.broker import Broker
from gridburst.market.timetable import ItemRequest
from tests.world import checker
from tests.world.world import ADMIN, EVERYTHING, MEMBER, NOON, OTHER_MEMBER

SETTINGS = {"market": {"enabled": True}, "local_slots": 4, "start": NOON + 45 * 60}
ONE, TWO, THREE, FOUR = (NOON + hours * HOUR for hours in (1, 2, 3, 4))
TRADERS = {"genomics": MEMBER, "climate": OTHER_MEMBER}
GRANT = 100
STEP_SECONDS = 60


class Trading:
    def __init__(self, world):
        self.world, self.broker = world, Broker(world.site)
        projects.grant(world.site, ADMIN, "physics", slots=4)
        for project, trader in TRADERS.items():
            projects.grant(world.site, ADMIN, project, micros(GRANT), users=[trader.user])

    def buy(self, project, value, *requests):
        return orders.buy(self.world.site, TRADERS[project], project, micros(value), requests)

    def sell(self, slots=4, start=ONE, end=None, price=1):
        return orders.sell(
            self.world.site, ADMIN, "physics", micros(price), ItemRequest(slots, start, end)
        )

    def step(self):
        """One step of the broker, after which no credit is lost and no cap is passed."""
        with self.world.surviving():
            self.broker.step()
        balances, budget = self.balances().values(), self.world.budget()
        assert sum(map(sum, balances)) == GRANT * len(TRADERS) and min(map(min, balances)) >= 0
        assert budget["spent"] + budget["reserved"] <= budget["cap"] + budget["approved"]
        assert not checker.overspending(self.world, Counter())

    def run_to(self, moment):
        while self.world.now < moment:
            self.world.run(min(STEP_SECONDS, moment - self.world.now))
            self.step()

    def skip_to(self, moment):
        """For a stretch in which nothing is due, or the service is down."""
        alive, self.world.alive = self.world.alive, False
        self.world.run(moment - self.world.now)
        self.world.alive = alive

    def restart(self):
        self.world.start_service()
        self.broker = Broker(self.world.site)

    def turn_off(self):
        off = self.world.settings.market.model_copy(update={"enabled": False})
        self.world.settings = self.world.settings.model_copy(update={"market": off})
        self.restart()

    def order(self, order):
        return orders.get_order(self.world.site, ADMIN, order.id)

    def contracts(self):
        found = reports.list_contracts(self.world.site, ADMIN, None, EVERYTHING).items
        return sorted(found, key=lambda each: int(each.id[1:]))

    def reservations(self):
        return [wanted for wanted, _ in self.world.grid.reservations.made.values()]

    def balances(self):
        return {
            each.project: (Decimal(each.available), Decimal(each.escrowed))
            for each in projects.balances(self.world.site, ADMIN)
        }
