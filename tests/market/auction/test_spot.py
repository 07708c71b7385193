import pytest

from gridburst.common.errors import Invalid
from gridburst.market.auction.clearing import clear
from gridburst.market.auction.spot import SpotMarket, unsold
from tests.market.builders import book, buy, item, knapsack, sell


def test_a_trade_is_final_even_if_a_better_bid_follows():
    market, first = SpotMarket(0, book(sell("s", 5, 1))).receive(buy("early", 8, item(4)))
    market, second = market.receive(better := buy("better", 80, item(4)))
    assert (first.payments, second.fills) == ({"early": 6_000_000}, ())
    assert market.resting == book(sell("s", 1, 1), better)


def test_waiting_bids_compete_for_a_new_seller():
    orders = knapsack()
    _, outcome = SpotMarket(0, book(*orders.buys)).receive(orders.sells[0])
    assert set(outcome.payments) == {"left", "right"}


def test_only_what_was_not_sold_forward_reaches_the_spot():
    orders = book(sell("s", 5, 1, (0, 2)), buy("b", 99, item(2, (0, 0)), item(5, (1, 1))))
    left = [unsold(orders.sells, clear(orders).fills, slot) for slot in range(4)]
    assert left == [(sell("s", 3, 1),), (), (sell("s", 5, 1, (2, 2)),), ()]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (sell("long", 1, 1, (0, 1)), "only slot 0"),
        (buy("later", 1, item(1), item(1, (1, 1))), "only slot 0"),
        (sell("s", 1, 1), "2 sells have the id 's'"),
    ],
)
def test_an_order_that_does_not_belong_is_refused(order, message):
    with pytest.raises(Invalid, match=message):
        SpotMarket(0, book(sell("s", 5, 1))).receive(order)
