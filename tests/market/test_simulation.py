from decimal import Decimal

import pytest

from gridburst.market.simulation.agents import random_margin
from gridburst.market.simulation.economy import Day
from gridburst.market.simulation.study import foresight, run_study, score
from gridburst.market.simulation.trading import Exchange, first_come_first_served
from tests.market.builders import book, buy, item, sell

DAY = Day(
    range(2),
    book(
        sell("owner/1", 4, 1, (0, 1)),
        buy("first/2", 8, item(4, (0, 1), length=1)),
        buy("keen/3", 20, item(4)),
    ),
    urgent=(buy("cheap/4", 1, item(1, (1, 1))),),
)


def study(seed=1, agent=None):
    return run_study(seed=seed, days=1, load=0.8, agent=agent)


def test_at_a_fixed_price_the_first_comer_takes_the_earliest_slot():
    result = score([DAY], first_come_first_served(DAY, Decimal("1.5")))
    assert result.profits == {"first": 2_000_000, "owner": 2_000_000}
    assert (result.utilisation, result.jobs_served) == (0.5, 1 / 3)


def test_welfare_counts_true_values_and_not_bids():
    agents = {"first": lambda *_: 500, "keen": lambda *_: 600, "owner": lambda *_: 0}
    result = score([DAY], Exchange(1, agents).trade(DAY))
    assert (result.welfare, result.utilisation) == (20_000_000, 1)
    assert result.profits["first"] == (8 - 250) * 1_000_000


def test_capacity_kept_back_from_the_forward_market_is_offered_on_the_spot():
    def waits(order, situation):
        return 0 if situation.market == "spot" else None

    fills = Exchange(1, {"owner": waits}).trade(DAY)
    assert [(fill.buyer, fill.slot) for fill in fills] == [("cheap/4", 1)]


def test_a_seed_decides_the_result():
    assert study(seed=1) == study(seed=1) != study(seed=2)


def test_the_built_in_agent_plugged_in_changes_nothing():
    result = study(agent=random_margin)
    assert result.market == result.without_agent


def test_foresight_compares_three_guesses():
    spot = {("A", slot): Decimal(2) for slot in range(3)}
    spot |= {("A", 12 + slot): Decimal(price) for slot, price in enumerate([1, 2, 5])}
    seen = foresight({good: price * 2 for good, price in spot.items()}, spot)
    assert (seen.pairs, seen.premium, seen.correlation) == (3, 1, pytest.approx(1))
    assert (seen.forward_error, seen.yesterday_error, seen.constant_error) == (1, 0.5, 0.5)
    assert foresight({}, spot) is None
