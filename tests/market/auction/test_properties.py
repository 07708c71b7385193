import math
from collections import Counter
from decimal import Decimal
from itertools import combinations, product
from random import Random

import pytest

from gridburst.market.auction import search
from gridburst.market.auction.clearing import clear
from gridburst.market.auction.relaxation import relax
from gridburst.market.auction.solver import Effort
from gridburst.market.auction.spot import SpotMarket
from gridburst.market.auction.supply import Supply
from tests.market.builders import book, buy, item, sell

DOLLAR = 1_000_000


def random_book(seed, slots=3, unit=1):
    """Crowded enough that greedy often fails, and small enough to try every allocation."""
    random = Random(seed)

    def window():
        return sorted(random.choices(range(slots), k=2))

    def any_item():
        first, last = window()
        length, contiguous = random.randint(1, last - first + 1), random.random() < 0.5
        quantity = random.randint(1, 5) * unit
        return item(quantity, (first, last), random.choice("AAB"), length, contiguous)

    def price(most):
        return Decimal(random.randint(0, most * DOLLAR)) / DOLLAR

    sells = [
        sell(
            f"s{n}", random.randint(2, 5) * unit, price(2), window() if n else (0, slots - 1), kind
        )
        for n, kind in enumerate("AABB")
    ]
    bundles = [[any_item() for _ in range(random.choice([1, 1, 2]))] for _ in range(5)]
    buys = [buy(f"b{n}", price(30), *items) for n, items in enumerate(bundles)]
    return book(*sells, *buys, k=price(1))


def ways_to_run(wanted):
    ways = combinations(range(wanted.first_slot, wanted.last_slot + 1), wanted.length)
    return [way for way in ways if not wanted.contiguous or way[-1] - way[0] < wanted.length]


def brute_force(orders):
    asks = {}
    for each in sorted(orders.sells, key=lambda each: each.unit_price):
        for slot in each.slots:
            asks.setdefault((each.service, slot), []).extend([each.unit_price] * int(each.quantity))

    def best(buys, used):
        if any(count > len(asks.get(good, [])) for good, count in used.items()):
            return Decimal("-Infinity")
        if not buys:
            return -sum(sum(asks[good][:count]) for good, count in used.items())
        first, *rest = buys
        results = [best(rest, used)]
        for ways in product(*map(ways_to_run, first.items)):
            more = used.copy()
            for wanted, way in zip(first.items, ways, strict=True):
                more.update({(wanted.service, slot): int(wanted.quantity) for slot in way})
            results.append(first.value + best(rest, more))
        return max(results)

    return best(orders.buys, Counter()) * DOLLAR


def check_rules(orders, fills):
    sells = {each.id: each for each in orders.sells}
    sold = Counter()
    for fill in fills:
        seller = sells[fill.seller]
        sold[fill.seller, fill.slot] += fill.quantity
        assert fill.service == seller.service and fill.slot in seller.slots
        assert fill.quantity > 0 and sold[fill.seller, fill.slot] <= seller.quantity
        assert fill.amount >= fill.cost >= fill.quantity * seller.unit_price * DOLLAR
    for buyer in orders.buys:
        if not (own := [fill for fill in fills if fill.buyer == buyer.id]):
            continue
        paid, value = sum(fill.amount for fill in own), buyer.value * DOLLAR
        assert paid <= value
        assert abs(value - orders.k * (value - sum(fill.cost for fill in own)) - paid) <= 0.5
        for index, wanted in enumerate(buyer.items):
            got = Counter()
            for fill in own:
                if (fill.item, fill.service) == (index, wanted.service):
                    got[fill.slot] += fill.quantity
            assert tuple(got) in ways_to_run(wanted) and set(got.values()) == {wanted.quantity}


def test_small_books_reach_the_brute_force_optimum():
    greedy_failures = 0
    for seed in range(100):
        orders = random_book(seed)
        best, outcome, greedy = brute_force(orders), clear(orders), clear(orders, Effort(seconds=0))
        assert outcome.welfare == outcome.bound == best, seed
        assert greedy.welfare <= best <= greedy.bound, seed
        greedy_failures += greedy.welfare < best
    assert greedy_failures > 10, "these books are too easy to test the solver"


def test_the_search_for_large_books_keeps_the_rules_and_its_bound_is_true(monkeypatch):
    monkeypatch.setattr(search, "SMALL", 4)
    monkeypatch.setattr(search, "MEDIUM", 4)
    for seed in range(60):
        orders = random_book(seed)
        best, outcome = brute_force(orders), clear(orders)
        check_rules(orders, outcome.fills)
        assert outcome.welfare == outcome.bound == best, seed
        bound = relax(orders.buys, Supply(orders.sells), 0, math.inf).bound
        assert round(bound * DOLLAR) >= best, seed


@pytest.mark.parametrize("unit", [1, Decimal("0.333")])
@pytest.mark.parametrize("seconds", [0, 600])
def test_money_adds_up_and_nobody_gets_less_than_they_asked(unit, seconds):
    for seed in range(40):
        orders = random_book(seed, slots=4, unit=unit)
        outcome = clear(orders, Effort(seconds=seconds))
        check_rules(orders, outcome.fills)
        assert outcome.payments.total() == outcome.earnings.total()
        assert sorted([*outcome.payments, *outcome.losers]) == [each.id for each in orders.buys]
        assert all(fill.quantity % unit == 0 for fill in outcome.fills)


def test_the_spot_market_keeps_the_rules_in_any_order_of_arrival():
    for seed in range(40):
        orders = random_book(seed, slots=1)
        market, fills = SpotMarket(0, book(k=orders.k)), []
        for order in Random(seed).sample([*orders.sells, *orders.buys], 9):
            market, outcome = market.receive(order)
            fills += outcome.fills
        check_rules(orders, fills)
        assert brute_force(market.resting) == 0, "a trade was left waiting"
