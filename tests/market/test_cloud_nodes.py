"""Cloud nodes that are sold ahead. `Trading.step` checks the cap throughout.

Slots last 15 minutes. With 4 to boot and 3 to close, a node at $3 an hour costs $1.10 for one.
"""

from decimal import Decimal

import pytest

from gridburst.budget.ledger import Ledger, read_balances
from gridburst.budget.scopes import SITE
from gridburst.common.units import DAY
from gridburst.market import cloud, reports
from gridburst.market.tables import ContractRow
from gridburst.market.timetable import ItemRequest
from tests.world import checker
from tests.world.cloud import error
from tests.world.trading import ONE, SETTINGS, Trading
from tests.world.world import NOON, POOL, World

END = ONE + 900
NODE = Decimal("1.10")
PRICED = POOL | {"price_per_hour": "3"}
CLOUD = SETTINGS | {
    "market": {"enabled": True, "slot": "15m"},
    "pool": [PRICED],
    "start": ONE - 420,
}


def nodes(count, start=ONE):
    return ItemRequest(2 * count, start, service="small")


@pytest.fixture
def new_market(tmp_path):
    made = []

    def make(**settings):
        made.append(Trading(World({"state_dir": str(tmp_path)}, **CLOUD | settings)))
        return made[0]

    yield make
    assert made[0].world.violations == []


def test_a_booking_keeps_its_money_and_its_nodes_from_other_jobs(new_world):
    market = Trading(world := new_world(**CLOUD | {"budget": {"cap": "3.10"}}))
    market.buy("genomics", 3, ItemRequest(3, ONE, service="small"))
    market.step()
    assert world.budget()["reserved"] == 2 * NODE
    world.grid.qsub(4, runtime=9999)
    world.grid.qsub(12, runtime=600, h_rt=600)
    market.run_to(ONE - 300)
    assert len(world.ec2.boxes) == 1 and world.pending()

    market.run_to(ONE)
    (contract,) = market.contracts()
    assert (contract.state, contract.slots, len(world.ec2.running())) == ("delivered", 4, 3)
    own = world.grid.qsub(reservation=contract.reservation, runtime=800)
    market.run_to(END - 30)
    assert own.ending == "finished" and len(world.ec2.running()) == 2
    booked = {box.host for box in world.ec2.running()}
    assert [job for job in world.grid.jobs.values() if job.host in booked] == [own]

    market.run_to(END + 120)
    # The nodes ended before their closing time was up, and the buyer has the difference back.
    paid = Decimal(market.contracts()[0].amount)
    assert market.balances()["(cloud)"] == (paid, 0) and 2 * Decimal("0.90") < paid < 2 * NODE
    assert not checker.leaks(world) and not checker.unbooked(world, world.budget()["spent"])


@pytest.mark.sql_matters
def test_the_ledger_itself_counts_a_hold(new_world):
    market = Trading(world := new_world(**CLOUD | {"budget": {"cap": "2"}}))
    market.buy("genomics", 2, nodes(1))
    market.step()
    with world.database.write() as session:
        contract = session.get(ContractRow, 1)
        ledger = Ledger(session, world.settings.budget, world.now)
        assert not cloud.hold(contract, ledger)
        cloud.release(contract, ledger, 1)
        contract.holds = 1
        assert cloud.hold(contract, ledger)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"budget": {"cap": "2"}}, "pass the site cap"),
        ({"budget": {"projects": {"climate": {"cap": "1"}}}}, "pass the project:climate cap"),
        ({"pool": [PRICED | {"max_nodes": 1}]}, "max_nodes"),
    ],
)
def test_the_cloud_sells_only_what_the_caps_and_the_pool_allow(new_market, settings, reason):
    market = new_market(**settings)
    loser, winner = market.buy("climate", 4, nodes(1, END)), market.buy("genomics", 5, nodes(1))
    market.step()
    assert market.order(winner).state == "won" and reason in market.order(loser).reason


def test_a_bid_that_cannot_be_booked_crowds_nobody_out(new_market):
    market = new_market(budget={"cap": "2", "projects": {"climate": {"cap": "0"}}})
    market.buy("climate", 50, nodes(1))
    market.buy("genomics", 2, nodes(1))
    market.step()
    assert [each.project for each in market.contracts()] == ["genomics"]


@pytest.mark.parametrize(("value", "state"), [("2.99", "open"), ("3", "won")])
def test_the_ask_is_all_that_a_node_will_bill(new_market, value, state):
    market = new_market(pool=[PRICED | {"billing": "hourly"}])
    order = market.buy("genomics", Decimal(value), ItemRequest(1, ONE, service="small"))
    market.step()
    assert market.order(order).state == state


@pytest.mark.parametrize("value", ["2.60", "100"])
@pytest.mark.parametrize("end", [ONE + 2700, ONE + 3600])
def test_a_buyer_pays_for_one_boot_and_no_share_of_its_bid(new_market, value, end):
    market = new_market()
    item = ItemRequest(2, ONE, end, "small", length=2700, contiguous=True)
    order = market.buy("genomics", Decimal(value), item)
    market.step()
    assert market.order(order).reason == "it pays $2.60"
    assert market.world.budget()["reserved"] == Decimal("2.60")


def test_a_buyer_pays_no_more_than_its_node_billed(new_market):
    market = new_market()
    going = reports.terms(market.world.site).going_prices[1]
    assert (going.service, going.price, going.node_cost) == ("small", "1.50", str(NODE))
    order = market.buy("genomics", 50, nodes(1))
    market.run_to(END + 300)
    paid = 100 - market.balances()["genomics"][0]
    assert paid == pytest.approx(market.world.budget()["spent"], abs=Decimal("0.05"))
    assert paid <= market.world.budget()["spent"]
    assert market.order(order).reason == f"it pays ${paid:.2f}"


def test_in_a_bundle_only_the_local_slots_are_marked_up(new_market):
    market = new_market()
    market.sell(price=Decimal("1.10"))
    market.buy("genomics", Decimal("6.20"), ItemRequest(4, ONE), nodes(1))
    market.step()
    assert [each.amount for each in market.contracts()] == ["2.10", "1.10"]


def test_money_is_held_in_the_period_of_the_slot(new_market):
    market = new_market(budget={"cap": "2", "period": "day"})
    market.buy("genomics", 2, nodes(1, NOON + DAY))
    market.step()
    with market.world.database.read() as session:
        balances = read_balances(session, market.world.settings.budget, NOON)
    assert balances.reserved == {balances.account(SITE, NOON + DAY): 1_100_000}


def test_a_spot_node_is_sold_from_when_it_can_have_booted(new_market):
    market = new_market(start=ONE + 60)
    assert market.buy("genomics", 2, nodes(1, None)).state == "won"
    market.run_to(ONE + 300)
    (contract,) = market.contracts()
    assert (contract.state, contract.start.timestamp()) == ("delivered", ONE + 300)


def test_a_launch_that_is_refused_once_is_made_elsewhere(new_market):
    market = new_market(budget={"cap": str(NODE)})
    market.world.ec2.errors["run_instances"].append(error("InsufficientInstanceCapacity"))
    market.buy("genomics", 2, nodes(1))
    market.run_to(ONE)
    assert [each.state for each in market.contracts()] == ["delivered"]


@pytest.mark.parametrize("step", ["run_instances", "launched", "admitted", "reserved"])
def test_delivery_is_finished_after_a_crash(new_market, step):
    market = new_market()
    market.buy("genomics", 2, nodes(1))
    market.world.crash_at(step)
    while market.world.alive:
        market.run_to(market.world.now + 30)
    market.restart()
    market.run_to(ONE + 60)
    assert [each.state for each in market.contracts()] == ["delivered"]
    assert len(market.world.ec2.boxes) == len(market.reservations()) == 1


def test_nodes_that_come_too_late_are_refunded_and_given_up(new_market):
    market = new_market()
    market.world.boot_seconds = 500
    market.buy("genomics", 2, nodes(1))
    market.run_to(ONE + 300)
    (contract,) = market.contracts()
    assert (contract.state, contract.reason) == ("refunded", "not delivered: 0 of 1 node joined")
    assert market.balances()["genomics"] == (100, 0) and not checker.leaks(market.world)


def test_a_hold_is_released_if_its_node_is_never_launched(new_market):
    market = new_market()
    market.buy("genomics", 2, nodes(1))
    market.step()
    market.world.ec2.down = True
    market.run_to(ONE + 120)
    assert market.world.budget()["reserved"] == 0 and not market.world.ec2.boxes


def test_a_lost_node_is_refunded_and_its_neighbours_job_finishes(new_market):
    market = new_market()
    world = market.world
    market.buy("genomics", 4, nodes(2))
    market.run_to(ONE)
    job = world.grid.qsub(reservation=1, runtime=240)
    market.run_to(ONE + 60)
    (idle,) = (box for box in world.ec2.running() if box.host != job.host)
    world.ec2.end(idle, "Server.InternalError")
    market.run_to(ONE + 480)
    (contract,) = market.contracts()
    assert contract.state == "refunded" and "was lost" in contract.reason
    assert job.ending == "finished" and not market.reservations() and not checker.leaks(world)


def test_a_cloud_contract_is_refunded_if_qmaster_is_down_for_it(new_market):
    market = new_market()
    market.buy("genomics", 2, nodes(1))
    market.run_to(ONE)
    market.world.grid.down = True
    market.run_to(END + 60)
    assert market.contracts()[0].reason == "Grid Engine did not answer"
    assert market.balances()["genomics"] == (100, 0)


def test_a_job_that_waits_for_a_reservation_buys_nothing(new_market):
    world = new_market().world
    world.grid.qsub(8, reservation=7)
    assert "advance reservation" in world.tick().notes[0] and not world.ec2.boxes


def test_a_plan_counts_on_a_booked_node_only_after_its_booking(new_market):
    market = new_market(pool=[PRICED | {"max_nodes": 2}])
    market.buy("genomics", 3, nodes(2))
    market.run_to(ONE)
    assert market.contracts()[0].state == "delivered"

    offer = market.world.offer(END - ONE, {"tasks": 200, "runtime": 20})
    assert min(option.latest_at.timestamp() for option in offer.options) > END
