import json
from decimal import Decimal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gridburst.cli.main import create_app
from gridburst.common.errors import Invalid
from tests.market.builders import book, buy, item, knapsack, sell

ROOT = Path(__file__).parents[2]
SHORT = ("--days", 2, "--load", 0.6)


def market(*arguments):
    return (
        CliRunner()
        .invoke(create_app(), ["market", *map(str, arguments)], catch_exceptions=False)
        .stdout
    )


@pytest.fixture
def saved(tmp_path):
    def save(text, name="book.json"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def test_the_example_book_clears_as_the_manual_shows():
    printed = market("clear", ROOT / "examples/book.json")
    assert printed in (ROOT / "docs/market.md").read_text(encoding="utf-8")


def test_json_has_exact_money_for_every_part(saved):
    orders = book(sell("s", 4, 1), sell("idle", 1, 9), buy("b", 5, item("2.5")))
    assert json.loads(market("clear", saved(orders.model_dump_json()), "--json")) == {
        "welfare": "2.50",
        "bound": "2.50",
        "gap": 0,
        "payments": {"b": "3.75"},
        "earnings": {"s": "3.75", "idle": "0.00"},
        "losers": {},
        "fills": [
            {"buyer": "b", "item": 0, "seller": "s", "service": "A", "slot": 0}
            | {"quantity": 2.5, "cost": "2.50", "amount": "3.75"}
        ],
    }


def test_an_unproved_answer_says_so(saved):
    printed = market("clear", saved(knapsack().model_dump_json()), "--time-limit", 0)
    assert printed.startswith("Welfare is $7.00, within 58.83% of the best possible.")


def test_names_stay_text(saved):
    printed = market("clear", saved(book(sell("[bold]x\x1b[2J", 1, 1)).model_dump_json()))
    assert "[bold]x" in printed and "\x1b" not in printed


def test_the_example_agent_is_compared_with_the_built_in_one():
    printed = market("simulate", *SHORT, "--agent", ROOT / "examples/market_agent.py")
    assert all(part in printed for part in ("first come", "forward missed spot", "seller1"))


def test_an_agent_that_stays_out_earns_nothing_and_cannot_spoil_the_json(saved):
    agent = saved("def quote(order, situation): print('thinking')", "agent.py")
    report = json.loads(market("simulate", *SHORT, "--agent", agent, "--json"))
    assert [own["profit"] for own in report["agent"]] == ["0.00", "0.00"]
    assert all(Decimal(own["built_in_profit"]) > 0 for own in report["agent"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def quote(:", r"Cannot load .*line 1"),
        ("price = 1", "has no function quote"),
        ("def quote(order, situation):\n  1 / 0", r"ZeroDivisionError.*\(agent.py, line 2\)"),
        ("def quote(order, situation): return -1", "quoted -1 for order seller1/"),
        ("def quote(order, situation): return float('nan')", "quoted nan"),
        ("def quote(order, situation): return order", "Return a number of dollars"),
    ],
)
def test_a_faulty_agent_gets_one_message(saved, source, message):
    with pytest.raises(Invalid, match=message):
        market("simulate", *SHORT, "--agent", saved(source, "agent.py"))
