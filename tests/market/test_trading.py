"""Trading local slots."""

from decimal import Decimal

import pytest
from sqlalchemy import delete, select

from gridburst.common.errors import Conflict, TooOften
from gridburst.common.units import HOUR, micros
from gridburst.market import orders, projects, reports, rounds
from gridburst.market.settlement import settle
from gridburst.market.tables import ContractRow, TradeRow
from gridburst.market.timetable import ItemRequest
from gridburst.store.tables import NoticeRow
from tests.world.trading import FOUR, ONE, SETTINGS, THREE, TWO, Trading
from tests.world.world import ADMIN, EVERYTHING, MEMBER, OTHER_MEMBER, World


@pytest.fixture
def market(tmp_path):
    market = Trading(World({"state_dir": str(tmp_path)}, **SETTINGS))
    yield market
    assert market.world.violations == []


@pytest.mark.sql_matters
def test_the_better_bid_gets_a_reservation_and_the_seller_is_paid_at_its_end(new_world):
    market = Trading(new_world(**SETTINGS))
    market.sell()
    loser, winner = (
        market.buy("climate", 6, ItemRequest(4, ONE)),
        market.buy("genomics", 10, ItemRequest(4, ONE)),
    )
    market.step()
    assert (market.order(winner).state, market.order(loser).state) == ("won", "open")
    (reservation,) = market.reservations()
    assert reservation[2:5] == (4, ONE, TWO) and allowed(market) == ["daemon"]
    assert market.balances() == {"genomics": (93, 7), "climate": (94, 6), "physics": (0, 0)}

    market.skip_to(TWO)
    market.step()
    assert market.balances() == {"genomics": (93, 0), "climate": (100, 0), "physics": (7, 0)}
    assert [each.state for each in market.contracts()] == ["fulfilled"]
    assert market.order(loser).state == "expired"


def test_an_offer_says_what_it_has_sold_refunds_apart(market):
    offer = market.sell(4, ONE, THREE)
    market.buy("genomics", 10, ItemRequest(4, ONE))
    market.buy("climate", 4, ItemRequest(2, TWO))
    market.step()
    assert market.order(offer).reason == "75% of it has sold, for $10.00"
    with market.world.database.write() as session:
        first = session.scalars(select(ContractRow).filter_by(start=ONE)).one()
        first.impaired_since, first.reason = 1, "a host failed"
    settle(market.world.site)
    assert market.order(offer).reason == (
        "25% of it has sold, for $3.00; contract c1 was refunded (a host failed)"
    )


def test_a_seller_sees_its_own_part_of_a_sale_and_what_is_due_even_after_cancelling(market):
    site = market.world.site
    projects.grant(site, ADMIN, "physics", slots=3)
    projects.grant(site, ADMIN, "climate", slots=1)
    market.sell(3)
    offer = orders.sell(site, OTHER_MEMBER, "climate", micros(1), ItemRequest(1, ONE, THREE))
    market.buy("genomics", 12, ItemRequest(4, ONE))
    market.step()
    cancelled = orders.cancel(site, OTHER_MEMBER, offer.id)
    assert cancelled.reason == "by nobody; 50% of it has sold, for $2.00"

    bought, sold = (
        reports.list_contracts(site, each, None, EVERYTHING).items[0]
        for each in (MEMBER, OTHER_MEMBER)
    )
    assert (bought.project, bought.amount, bought.sales) == ("genomics", "8.00", [])
    assert (sold.project, sold.order, sold.reservation, sold.amount) == (None, None, None, "2.00")
    assert [(each.order, each.slots, each.amount) for each in sold.sales] == [("o2", 1, "2.00")]
    assert [each.due for each in projects.balances(site, OTHER_MEMBER)] == ["2.00"]
    market.skip_to(TWO)
    market.step()
    assert [(b.available, b.due) for b in projects.balances(site, OTHER_MEMBER)] == [
        ("102.00", "0.00")
    ]


@pytest.mark.parametrize(
    ("h_rt", "cause"),
    [(None, "job 1, running with no `h_rt`"), (9999, "job 1, whose `h_rt` ends after its start")],
)
def test_a_refund_names_its_cause_to_both_sides_and_leaves_no_price(new_world, h_rt, cause):
    notify = {"smtp": "127.0.0.1:9", "domain": "example.org"}
    market = Trading(world := new_world(**SETTINGS, notify=notify))
    projects.grant(world.site, ADMIN, "physics", users=["bin"])
    world.grid.qsub(runtime=9000, h_rt=h_rt)
    world.run(30)
    offer, bid = market.sell(), market.buy("genomics", 10, ItemRequest(4, ONE))
    market.step()
    assert reports.prices(world.site) and reports.terms(world.site).going_prices[0].price == "1.75"
    market.run_to(ONE + 240)

    bid = market.order(bid)
    assert bid.state == "refunded" and bid.reason.startswith("it pays nothing")
    assert cause in bid.reason and cause in market.order(offer).reason
    assert not reports.prices(world.site) and not reports.terms(world.site).going_prices[0].price
    with world.database.read() as session:
        told = session.scalars(select(NoticeRow).filter_by(event="contract.refunded")).all()
    assert sorted(each.to for each in told) == ["bin@example.org", "daemon@example.org"]
    assert cause in told[0].text


def test_a_bid_that_is_refunded_in_part_says_what_it_still_pays(market):
    market.sell(end=FOUR)
    bid = market.buy("genomics", 6, ItemRequest(1, ONE), ItemRequest(1, THREE))
    market.step()
    market.skip_to(TWO)
    market.step()
    market.world.grid.down = True
    market.skip_to(THREE)
    market.run_to(THREE + 180)
    assert states(market) == ["fulfilled", "refunded"] and market.order(bid).state == "won"
    assert market.order(bid).reason.startswith("it pays $2.00; contract c2 was refunded (")


def allowed(market):
    (reservation,) = market.reservations()
    return market.world.grid.reservations.access_lists[reservation.access_list]


def test_a_grant_adds_and_removes_traders_and_a_live_reservation_follows(market):
    site, grid, number = market.world.site, market.world.grid, delivered(market)
    assert projects.grant(site, ADMIN, "genomics", users=["bin"]).traders == ["bin", "daemon"]
    assert allowed(market) == ["bin", "daemon"]
    grid.down = True
    with pytest.raises(Conflict, match="deamon does not trade"):
        projects.grant(site, ADMIN, "genomics", removed=["deamon"])
    projects.grant(site, ADMIN, "genomics", removed=["daemon"])
    grid.down = False
    market.step()
    assert allowed(market) == ["bin"] and market.contracts()[0].reservation == number
    market.skip_to(TWO)
    market.step()
    assert grid.reservations.access_lists == {}


def test_an_owner_of_the_budget_cannot_be_removed_by_a_grant(new_world):
    budget = {"projects": {"genomics": {"cap": "5", "owners": ["daemon"]}}}
    market = Trading(new_world(**SETTINGS, budget=budget))
    with pytest.raises(Conflict, match="`owners`"):
        projects.grant(market.world.site, ADMIN, "genomics", removed=["daemon"])


def test_forward_bids_wait_for_the_round_and_spot_bids_clear_on_arrival(market):
    market.step()
    market.sell(start=None, end=TWO, price=2)
    forward = market.buy("climate", 4, ItemRequest(1, ONE))
    # A quarter of the hour is left, so two slots cost $1.
    assert market.buy("genomics", 3, ItemRequest(2)).reason == "it pays $2.00"
    market.run_to(market.world.now + 299)
    assert market.order(forward).state == "open"
    market.run_to(market.world.now + 1)
    prices = [(each.market, each.price) for each in reports.prices(market.world.site)]
    assert prices == [("spot", "4.00"), ("forward", "3.00")]


def test_a_spot_offer_fills_a_resting_bid(market):
    bid = market.buy("genomics", 3, ItemRequest(2))
    assert (bid.state, bid.reason) == ("open", "too little is offered in its windows")
    market.sell(start=None)
    assert market.order(bid).state == "won"


@pytest.mark.parametrize(
    ("contiguous", "spans"), [(False, [(ONE, TWO), (THREE, FOUR)]), (True, [(ONE, THREE)])]
)
def test_each_unbroken_stretch_is_one_contract(market, contiguous, spans):
    for start, price in ((ONE, 1), (TWO, 3), (THREE, 2)):
        market.sell(start=start, price=price)
    market.buy("genomics", 20, ItemRequest(2, ONE, FOUR, length=2 * HOUR, contiguous=contiguous))
    market.step()
    assert [(c.start.timestamp(), c.end.timestamp()) for c in market.contracts()] == spans


def test_slots_are_promised_only_once(market):
    site, offer = market.world.site, market.sell(3)
    market.buy("genomics", 10, ItemRequest(2, ONE))
    market.step()
    with pytest.raises(Conflict, match="has offered or sold 3"):
        market.sell(2, None, TWO)
    orders.cancel(site, ADMIN, offer.id)
    with pytest.raises(Conflict, match="has offered or sold 2"):
        market.sell(3)
    with pytest.raises(Conflict, match="has offered or sold 2"):
        projects.grant(site, ADMIN, "physics", slots=1)
    with pytest.raises(Conflict, match="Grant at most 0"):
        projects.grant(site, ADMIN, "climate", slots=1)
    market.sell(2)
    late = market.buy("climate", 50, ItemRequest(3, ONE))
    market.run_to(ONE - 300)
    assert market.order(late).state == "open"


@pytest.mark.parametrize("side", ["buy", "sell"])
def test_a_round_is_dropped_if_an_order_is_cancelled_under_it(market, monkeypatch, side):
    placed = {"sell": market.sell(), "buy": market.buy("genomics", 10, ItemRequest(4, ONE))}
    solve = rounds.clear

    def overtaken(book, effort, at_cost):
        orders.cancel(market.world.site, ADMIN, placed[side].id)
        return solve(book, effort, at_cost)

    monkeypatch.setattr(rounds, "clear", overtaken)
    market.step()
    assert market.contracts() == []
    assert market.balances()["genomics"] == {"buy": (100, 0), "sell": (90, 10)}[side]


@pytest.mark.parametrize(("step", "signed"), [("commit", 0), ("qrsub", 2), ("reserved", 2)])
def test_a_crash_leaves_all_contracts_or_none_and_each_is_reserved_once(market, step, signed):
    market.sell()
    for project in ("genomics", "climate"):
        market.buy(project, 10, ItemRequest(1, ONE))
    market.world.crash_at(step)
    market.step()
    assert not market.world.alive and len(market.contracts()) == signed
    market.restart()
    market.step()
    assert [each.reservation for each in market.contracts()] == [1, 2]
    assert len(market.reservations()) == 2


def test_a_bundle_that_cannot_be_delivered_is_refunded_whole(market):
    market.sell(end=THREE)
    market.world.grid.qsub(runtime=9999)
    market.world.run(30)
    market.buy("genomics", 20, ItemRequest(4, ONE), ItemRequest(1, TWO))
    market.step()
    assert [each.state for each in market.contracts()] == ["agreed", "agreed"]
    market.skip_to(ONE + 120)
    market.step()
    first, second = market.contracts()
    assert (first.state, second.state) == ("refunded", "refunded")
    assert "no `h_rt`" in first.reason and "contract c1" in second.reason
    assert market.reservations() == [] and market.balances()["genomics"] == (100, 0)


def test_a_refund_does_not_wait_for_qmaster(market):
    market.sell()
    market.buy("genomics", 10, ItemRequest(4, ONE))
    market.world.grid.down = True
    market.step()
    market.skip_to(ONE + 120)
    market.step()
    assert [each.state for each in market.contracts()] == ["refunded"]


def test_a_reservation_that_someone_deletes_is_made_again(market):
    market.sell()
    market.buy("genomics", 10, ItemRequest(4, ONE))
    market.step()
    market.world.grid.reservations.delete([1])
    market.run_to(market.world.now + 120)
    assert [(each.state, each.reservation) for each in market.contracts()] == [("delivered", 2)]


@pytest.mark.parametrize(("outage", "state"), [(60, "fulfilled"), (240, "refunded")])
def test_a_local_host_that_stays_down_past_the_grace_costs_the_buyer_nothing(market, outage, state):
    market.sell()
    market.buy("genomics", 10, ItemRequest(4, ONE))
    market.step()
    market.skip_to(ONE)
    host = market.world.grid.exec_hosts["local"]
    host.up = False
    market.run_to(ONE + outage)
    host.up = True
    market.run_to(ONE + 600)
    market.skip_to(TWO)
    market.step()
    assert [each.state for each in market.contracts()] == [state]
    assert market.balances()["genomics"] == (100 if state == "refunded" else 93, 0)


def delivered(market, slots=4, start=ONE):
    market.sell(slots, start)
    market.buy("genomics", 10, ItemRequest(slots, start))
    market.step()
    return market.contracts()[-1].reservation


def states(market):
    return [each.state for each in market.contracts()]


@pytest.mark.parametrize("crash", [None, "evict", "qrdel", "unreserved"])
def test_at_the_end_unfinished_jobs_are_held_and_the_slots_return(market, crash):
    grid = market.world.grid
    grid.qsub(5, reservation=delivered(market), runtime=9999)
    sellers = grid.qsub()
    market.skip_to(TWO - 120)
    market.step()
    assert len(grid.on("local")) == 4 and not sellers.host
    market.world.crash_at(crash)
    market.run_to(TWO - 60)
    market.restart()
    market.run_to(TWO + 60)
    assert [job.held for job in grid.queued() if job is not sellers] == [True] * 5
    assert sellers.starts and not market.reservations() and states(market) == ["fulfilled"]


def test_contracts_take_turns_and_the_next_has_what_remains_set_aside(market):
    grid, first = market.world.grid, delivered(market, 4, TWO)
    job = grid.qsub(reservation=first, runtime=9999)
    market.skip_to(market.world.now + 300)
    delivered(market, 1, ONE)
    market.step()
    later, earlier = market.contracts()
    assert (later.state, earlier.state) == ("agreed", "delivered") and "earlier" in later.reason
    assert [(each.slots, each.start) for each in market.reservations()] == [(1, ONE), (3, TWO)]

    market.skip_to(TWO - 120)
    market.run_to(TWO + 60)
    assert states(market) == ["delivered", "fulfilled"]
    assert [each.slots for each in market.reservations()] == [4]
    assert job.started_at >= TWO and job.reservation == market.contracts()[0].reservation


def test_a_contract_that_cannot_be_reserved_displaces_no_other(market):
    market.world.grid.qsub(runtime=9999)
    market.world.run(30)
    number = delivered(market, 3, TWO)
    market.skip_to(market.world.now + 300)
    delivered(market, 4, ONE)
    market.run_to(ONE + 120)
    assert [each.reservation for each in market.contracts()] == [number, None]


def test_a_reservation_that_would_expire_is_replaced_and_keeps_its_jobs(market):
    grid, old = market.world.grid, delivered(market)
    grid.reservations.expiring.add(old)
    job = grid.qsub(reservation=old)
    market.step()
    assert [job.reservation] == [market.contracts()[0].reservation] == [*grid.reservations.made]
    assert job.reservation != old and not job.held


def test_one_that_would_expire_is_replaced_even_under_way_and_its_contract_stands(market):
    grid, old = market.world.grid, delivered(market, 1)
    running, waiting = (grid.qsub(reservation=old, runtime=9999) for _ in range(2))
    market.skip_to(ONE + 600)
    grid.reservations.expiring.add(old)
    market.step()
    assert [waiting.reservation] == [market.contracts()[0].reservation] == [*grid.reservations.made]
    assert waiting.reservation != old and (running.held, waiting.held) == (True, False)
    market.skip_to(TWO)
    market.step()
    assert states(market) == ["fulfilled"]


@pytest.mark.parametrize("expires", [False, True])
def test_jobs_may_finish_after_a_refund_unless_their_reservation_would_expire(market, expires):
    grid, number = market.world.grid, delivered(market)
    job = grid.qsub(reservation=number, runtime=9999)
    market.skip_to(ONE + 60)
    grid.down = True
    market.run_to(ONE + 300)
    grid.down, grid.reservations.expiring = False, {number} if expires else set()
    market.step()
    assert states(market) == ["refunded"]
    assert (job.held, not market.reservations()) == (expires, expires)


def test_a_reservation_that_the_database_does_not_know_is_deleted(market):
    delivered(market)
    with market.world.database.write() as session:
        session.execute(delete(TradeRow))
        session.execute(delete(ContractRow))
    market.restart()
    market.step()
    assert not market.reservations()


def test_a_market_that_is_turned_off_closes_its_orders_and_keeps_its_contracts(market):
    delivered(market)
    open_ones = market.sell(start=TWO), market.buy("climate", 10, ItemRequest(4, TWO))
    market.turn_off()
    market.step()
    assert {market.order(each).reason for each in open_ones} == {"the market was turned off"}
    assert states(market) == ["delivered"] and market.balances()["climate"] == (100, 0)
    market.skip_to(TWO)
    market.step()
    assert states(market) == ["fulfilled"] and not market.reservations()
    assert market.balances() == {"physics": (7, 0), "genomics": (93, 0), "climate": (100, 0)}


def test_a_contract_is_refunded_if_qmaster_is_down_for_it(market):
    delivered(market)
    market.world.grid.down = True
    market.skip_to(ONE)
    market.run_to(ONE + 180)
    assert market.contracts()[0].reason == "Grid Engine did not answer"
    assert market.balances()["genomics"] == (100, 0)
    market.skip_to(TWO + HOUR)
    market.world.grid.down = False
    market.step()
    assert not market.reservations()


@pytest.mark.parametrize(
    ("meanwhile", "state"),
    [
        (lambda grid: None, "fulfilled"),
        (lambda grid: setattr(grid.reservations, "qmaster_started_at", ONE + 60), "fulfilled"),
        (lambda grid: setattr(grid.reservations, "qmaster_started_at", TWO), "refunded"),
        (lambda grid: grid.reservations.made.clear(), "refunded"),
        (lambda grid: setattr(grid, "down", True), "refunded"),
    ],
    ids=["nothing", "early restart", "late restart", "qrdel", "still down"],
)
def test_a_contract_that_the_service_missed_is_paid_only_on_evidence(market, meanwhile, state):
    delivered(market)
    market.skip_to(TWO + 600)
    meanwhile(market.world.grid)
    market.restart()
    market.run_to(TWO + 840)
    assert states(market) == [state]
    assert market.balances()["genomics"] == (100 if state == "refunded" else 93, 0)


def test_what_the_service_saw_of_a_contract_outlasts_its_restart(market):
    delivered(market)
    market.skip_to(ONE + 600)
    market.step()
    market.world.grid.reservations.qmaster_started_at = ONE + 630
    market.skip_to(TWO)
    market.restart()
    market.step()
    assert states(market) == ["fulfilled"]


def test_orders_are_limited_in_rate_and_number(market):
    def bid(times):
        for _ in range(times):
            market.buy("genomics", Decimal("0.01"), ItemRequest(1, TWO))

    bid(orders.MOST_PER_MINUTE)
    with pytest.raises(TooOften):
        bid(1)
    market.skip_to(market.world.now + 60)
    bid(orders.MOST_OPEN_PER_PROJECT - orders.MOST_PER_MINUTE)
    with pytest.raises(Conflict, match="100 open orders"):
        bid(1)
    orders.cancel(market.world.site, MEMBER, "o1")
    bid(1)
