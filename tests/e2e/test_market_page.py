"""The Market page in Chromium, over a simulated cluster."""

import pytest
from playwright.sync_api import expect

from gridburst.common.units import utc
from gridburst.market import orders, projects
from gridburst.market.timetable import ItemRequest
from tests.e2e.browser import Person, serving
from tests.world.trading import FOUR, ONE, SETTINGS, TWO, Trading
from tests.world.world import ADMIN, EVERYTHING, MEMBER, OTHER_MEMBER, World

EVERY_CHOICE = """(form) => {
  const choices = (name) => [...form[name].options].filter((o) => !o.disabled).map((o) => o.value);
  const each = (name, then) => choices(name).flatMap((value) => {
    form[name].value = value;
    form[name].dispatchEvent(new Event("change", { bubbles: true }));
    return form[name].checkValidity() ? then(value) : [];
  });
  return each("start", (start) => each("end", (end) => {
    const lengths = [...form.querySelectorAll("[name=length] option:enabled")].map((o) => o.value);
    return (lengths.length ? lengths : [""]).map((length) => ({ start, end, length }));
  }));
}"""


@pytest.fixture
def market(tmp_path):
    settings = SETTINGS | {"market": {"enabled": True, "horizon": "4h"}}
    market = Trading(World({"state_dir": str(tmp_path)}, **settings))
    projects.grant(market.world.site, ADMIN, "physics", users=[OTHER_MEMBER.user])
    return market


@pytest.fixture
def person(page, market):
    page.set_viewport_size({"width": 390, "height": 800})
    trouble = []
    page.on("pageerror", trouble.append)
    with serving(market.world) as url:
        yield Person(page, market.world, url)
    assert trouble == []


@pytest.mark.parametrize(
    ("side", "title", "minutes_left", "count"),
    [
        ("buy", "Buy", 15, 25),
        ("buy", "Buy", 1, 13),
        ("sell", "Sell", 15, 19),
        ("sell", "Sell", 1, 14),
    ],
)
def test_every_time_that_a_form_offers_is_taken(person, market, side, title, minutes_left, count):
    person.log_in(OTHER_MEMBER)
    person.go("/market")
    market.skip_to(ONE - 60 * minutes_left)  # while the page is open
    person.refresh()
    form = person.page.get_by_role("form", name=title)
    fields = {
        "csrf": form.locator("[name=csrf]").input_value(),
        "side": side,
        "project": "climate" if side == "buy" else "physics",
        "dollars": "1",
    }
    offered = form.evaluate(EVERY_CHOICE)
    for number, times in enumerate(offered, 1):
        person.page.request.post(f"{person.url}/market", form=fields | times, max_redirects=0)
        assert orders.cancel(market.world.site, ADMIN, f"o{number}").side == side, times
    assert len(offered) == count


def test_a_bundle_is_placed_from_the_form_and_its_seller_sees_the_sale(person, market):
    market.sell(start=ONE, end=FOUR)
    page = person.page
    person.log_in(MEMBER)
    person.go("/market")
    person.sees("small is sold at cost")
    expect(page.get_by_role("form", name="Sell")).to_have_count(0)
    page.get_by_label("From").select_option(utc(ONE).isoformat())
    page.get_by_label("At most").fill("30")
    for button in ("Add an item", "Add an item", "Remove item 3"):
        person.press(button)
    first, second = (page.get_by_role("group", name=f"Item {number}") for number in (1, 2))
    first.get_by_label("Service").select_option("small")
    second.get_by_label("Slots").fill("3")
    second.get_by_label("From").select_option(utc(TWO).isoformat())
    second.get_by_label("Until").select_option(utc(FOUR).isoformat())
    second.locator("[name=length2]").select_option(label="Any 1h of it")
    second.get_by_label("In one piece").check()
    assert person.faults() == []
    person.press("Place bid")
    person.sees("Order o2 is open.")
    (bid,) = orders.list_orders(market.world.site, MEMBER, None, EVERYTHING).items
    assert [(each.service, each.slots, each.length, each.contiguous) for each in bid.items] == [
        ("small", 2, 3600, False),
        ("local", 3, 3600, True),
    ]

    market.buy("genomics", 3, ItemRequest(1, ONE))
    market.step()
    person.press("Log out")
    person.log_in(OTHER_MEMBER)
    person.go("/market")
    for text in ("sold 3 local slots", "$2.00 due", "Local slots last sold for"):
        person.sees(text)
    expect(page.locator("main")).not_to_contain_text("genomics")
    assert person.faults() == []
