import math
import sys
import time
from decimal import Decimal
from random import Random

import pytest

from benchmarks.market import make_book
from gridburst.common.errors import GridburstError
from gridburst.market.auction import search
from gridburst.market.auction.clearing import clear
from gridburst.market.auction.outcome import Loss, unit_prices
from gridburst.market.auction.pricing import settle
from gridburst.market.auction.solver import Effort, Program, Solution
from gridburst.market.auction.supply import Supply
from tests.market.builders import book, buy, item, knapsack, sell

DOLLAR = 1_000_000


def test_the_published_forward_example():
    outcome = clear(
        book(
            sell("provider1", 40, "0.5", (0, 3), "A"),
            sell("provider2", 30, "0.5", (0, 3), "B"),
            sell("provider3", 30, "0.3", (2, 3), "B"),
            buy("user1", 60, item(20, (1, 3), "A"), item(20, (1, 3), "B")),
            buy("user2", 40, item(10, (0, 2), "A"), item(30, (3, 3), "B")),
        )
    )
    assert (outcome.welfare, outcome.gap) == (20 * DOLLAR, 0)
    assert outcome.payments == {"user1": 56 * DOLLAR, "user2": 34 * DOLLAR}
    earnings = {"provider1": 50_522_000, "provider2": 22_912_100, "provider3": 16_565_900}
    assert outcome.earnings == pytest.approx(earnings, abs=50)
    last = [
        (f.buyer, f.seller, f.quantity) for f in outcome.fills if (f.service, f.slot) == ("B", 3)
    ]
    assert last == [
        ("user1", "provider3", 20),
        ("user2", "provider3", 10),
        ("user2", "provider2", 20),
    ]


def test_the_published_spot_example():
    outcome = clear(
        book(
            sell("provider1", 40, "0.5", service="A"),
            sell("provider2", 20, "0.5", service="B"),
            sell("provider3", 20, "0.3", service="B"),
            buy("user3", 60, item(10, service="A"), item(30, service="B")),
            buy("user4", 40, item(20, service="A"), item(20, service="B")),
        )
    )
    assert (outcome.welfare, outcome.payments) == (44 * DOLLAR, {"user3": 38 * DOLLAR})
    earnings = {"provider1": 11_875_000, "provider2": 11_875_000, "provider3": 14_250_000}
    assert outcome.earnings == earnings
    assert unit_prices(outcome.fills) == {("A", 0): 1_187_500, ("B", 0): 870_833}


@pytest.mark.parametrize("scale", [1, Decimal("0.000001"), 10**8])
def test_the_solver_beats_greedy_at_any_scale_of_money(scale):
    outcome = clear(knapsack(scale))
    assert (set(outcome.payments), outcome.gap) == ({"left", "right"}, 0)


def test_with_no_time_the_greedy_answer_stands_and_the_gap_admits_it():
    outcome = clear(knapsack(), Effort(seconds=0))
    assert outcome.welfare == 7 * DOLLAR and outcome.bound >= 10 * DOLLAR


def test_a_search_that_is_cut_short_reports_its_gap_and_keeps_greedys_welfare():
    orders = make_book(Random(1), 200, most_spare=0, contiguous=False)
    rough, greedy = clear(orders, Effort(seconds=600, gap=0.2)), clear(orders, Effort(seconds=0))
    assert greedy.welfare <= rough.welfare < rough.bound < greedy.bound
    assert rough.gap <= 0.2


@pytest.mark.parametrize("contiguous", [False, True])
def test_prices_alone_bring_a_large_book_near_a_proven_optimum(contiguous, monkeypatch):
    monkeypatch.setattr(search, "solve", None)
    orders = make_book(Random(1), 2000, most_spare=4, contiguous=contiguous)
    outcome, greedy = clear(orders, Effort(seconds=600, gap=0.01)), clear(orders, Effort(seconds=0))
    assert outcome.gap <= 0.01 and outcome.welfare > greedy.welfare


def test_the_solver_gets_a_part_of_a_large_book_and_must_end_before_the_limit(monkeypatch):
    calls = []

    def solve(program, start, effort, until):
        calls.append((len(program.columns), until - time.monotonic()))
        return Solution(start, math.inf)

    monkeypatch.setattr(search, "solve", solve)
    monkeypatch.setattr(search, "COLUMNS_PER_SECOND", 10)
    orders = make_book(Random(1), 2000, most_spare=4, contiguous=False)
    clear(orders, Effort(seconds=600))
    whole = len(Program(orders.buys, Supply(orders.sells)).columns)
    assert calls and all(size < whole and seconds < 570 for size, seconds in calls)


def test_a_service_at_cost_earns_its_ask_and_the_others_what_they_would_have():
    bundle = buy("b", 10, item(1), item(1, service="B"))
    orders = book(sell("own", 1, 1), sell("cloud", 1, 3, service="B"), bundle)
    assert clear(orders).earnings == {"own": 1_750_000, "cloud": 5_250_000}
    assert clear(orders, at_cost={"B"}).earnings == {"own": 1_750_000, "cloud": 3_000_000}


@pytest.mark.parametrize(("contiguous", "slots"), [(False, [0, 2]), (True, [2, 3])])
def test_only_work_that_can_be_suspended_skips_a_dear_slot(contiguous, slots):
    sells = [sell(f"s{at}", 1, price, (at, at)) for at, price in enumerate([1, 9, 1, 2])]
    outcome = clear(book(*sells, buy("b", 20, item(1, (0, 3), length=2, contiguous=contiguous))))
    assert [fill.slot for fill in outcome.fills] == slots


def test_each_loser_is_told_why():
    outcome = clear(
        book(
            sell("s", 4, 1),
            buy("winner", 9, item(4)),
            buy("late", 9, item(4)),
            buy("mean", 3, item(4)),
            buy("half there", 99, item(1), item(1, service="B")),
        )
    )
    expected = {"late": Loss.CROWDED_OUT, "mean": Loss.BELOW_ASK, "half there": Loss.NO_SUPPLY}
    assert outcome.losers == expected


def test_a_bid_at_the_very_ask_trades():
    contested = knapsack()
    even = buy("even", 2, item(1, service="B"))
    outcome = clear(book(*contested.sells, *contested.buys, sell("t", 1, 2, service="B"), even))
    assert outcome.payments["even"] == 2 * DOLLAR


@pytest.mark.parametrize(("k", "paid"), [(0, 10), ("0.25", 8), (1, 2)])
def test_k_is_the_buyers_share_of_the_surplus(k, paid):
    assert clear(book(sell("s", 1, 2), buy("b", 10, item(1)), k=k)).payments == {"b": paid * DOLLAR}


def test_sellers_who_ask_nothing_share_by_quantity_to_the_last_micro_dollar():
    outcome = clear(book(sell("one", 1, 0), sell("two", 2, 0), buy("b", 2, item(3))))
    assert outcome.earnings == {"one": 333_333, "two": 666_667}


def test_a_schedule_is_checked_before_money_moves():
    orders = book(
        sell("s", 4, 1), buy("poor", 2, item(3)), buy("fine", 9, item(3)), buy("over", 9, item(2))
    )
    fills = settle(orders, {each.id: [[0]] for each in orders.buys}, Supply(orders.sells))
    assert [(fill.buyer, fill.quantity) for fill in fills] == [("fine", 3)]


def test_a_missing_solver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    with pytest.raises(GridburstError, match=r"install ..\[market\]"):
        clear(knapsack())
