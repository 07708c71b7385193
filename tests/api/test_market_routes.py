import pytest
from fastapi.testclient import TestClient
from sqlalchemy import event, func, select

from gridburst.auth import tokens
from gridburst.common.units import HOUR
from gridburst.market import projects
from gridburst.server import create_app
from gridburst.store.columns import Row
from gridburst.store.tables import Role
from tests.api.clients import client_of, form_on
from tests.api.test_http import browser, form_token
from tests.world.trading import SETTINGS, Trading
from tests.world.world import ADMIN, World

ONE = "2026-03-10T13:00:00Z"
ITEM = {"slots": 1, "start": ONE}
BUY = {"side": "buy", "project": "genomics", "value": "5", "items": [ITEM]}
SELL = {"side": "sell", "project": "genomics", "price": "1"} | ITEM


def client(world, app, user, role=Role.MEMBER):
    http = TestClient(app, base_url="http://testserver/api/v1/market")
    _, http.token = tokens.create_token(world.site.database, world.site.clock, user, role)
    http.headers["Authorization"] = f"Bearer {http.token}"
    return http


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return Trading(World({"state_dir": str(tmp_path_factory.mktemp("db"))}, **SETTINGS)).world


@pytest.fixture(scope="module")
def clients(world):
    app = create_app(world.site)
    roles = {"daemon": Role.MEMBER, "nobody": Role.MEMBER, "root": Role.ADMIN}
    return [client(world, app, user, role) for user, role in roles.items()]


def row_counts(world):
    with world.database.read() as session:
        tables = Row.metadata.sorted_tables
        return [session.scalar(select(func.count()).select_from(table)) for table in tables]


def item(**fields):
    return BUY | {"items": [ITEM | fields]}


@pytest.mark.parametrize(
    ("order", "status", "message"),
    [
        (BUY | {"value": "100.000001"}, 409, "has $100.00 available"),
        (BUY | {"value": "-1"}, 422, "value"),
        (BUY | {"value": "NaN"}, 422, "value"),
        (BUY | {"value": "0.0000001"}, 422, "decimal places"),
        (BUY | {"side": "swap"}, 422, "side"),
        (BUY | {"items": []}, 422, "items"),
        (BUY | {"items": [ITEM] * 11}, 422, "at most 10"),
        (BUY | {"project": "climate"}, 403, "do not trade"),
        (BUY | {"project": "<b>\x1b"}, 422, "project"),
        (item(slots=0), 422, "slots"),
        (item(slots=1.5), 422, "slots"),
        (item(slots=10**7), 422, "slots"),
        (item(cores=1), 422, "cores"),
        (item(service="gpu"), 422, "Choose from local, small"),
        (item(start="2026-03-10T13:00:00"), 422, "timezone"),
        (item(start="2026-03-10T13:10:00Z"), 422, "slots of 1h"),
        (item(start="0001-01-01T00:00:00+23:00"), 422, "from now until"),
        (item(start="9999-12-31T23:59:59-23:00", end=ONE), 422, "after the start"),
        (item(end="2026-03-12T00:00:00Z"), 422, "from now until"),
        (item(length="2h"), 422, "fits its window"),
        (item(start=None, end="2026-03-10T14:00:00Z"), 422, "too late"),
        (
            BUY
            | {
                "items": [ITEM | {"end": "2026-03-11T13:00Z", "length": "12h", "contiguous": 1}] * 4
            },
            422,
            "Narrow its windows",
        ),
        (BUY | {"items": [ITEM, ITEM | {"length": "2h"}]}, 422, "Item 2: The length"),
        (SELL, 409, "holds 0 slots"),
        (SELL | {"service": "small"}, 422, "service"),
    ],
)
def test_a_bad_order_is_explained_and_changes_nothing(world, clients, order, status, message):
    before, response = row_counts(world), clients[0].post("orders", json=order)
    assert (response.status_code, row_counts(world)) == (status, before)
    assert message in response.json()["detail"]


def test_only_an_admin_grants_and_only_to_what_exists(clients):
    member, _, admin = clients
    assert member.post("grants", json={"project": "genomics", "credits": 1}).status_code == 403
    for grant, message in [
        ({"project": "alchemy"}, "no project alchemy"),
        ({"project": "climate", "traders": ["nosuchuser"]}, "no Unix user"),
        ({"project": "climate", "remove_traders": ["bin"]}, "bin does not trade"),
        ({"project": "climate", "traders": ["bin"], "remove_traders": ["bin"]}, "not both"),
        ({"project": "climate", "credits": "-101"}, "Only $100.00"),
    ]:
        assert message in admin.post("grants", json=grant).json()["detail"]


def test_a_bid_is_sealed_and_escrowed_until_it_is_cancelled(clients):
    ann, bob, admin = clients

    def escrowed():
        return [(each["project"], each["escrowed"]) for each in ann.get("balances").json()["items"]]

    order = ann.post("orders", json=BUY).json()
    assert order["items"][0]["end"] == "2026-03-10T14:00:00Z"
    assert escrowed() == [("genomics", "5.00")]
    assert [len(who.get("orders?state=open").json()["items"]) for who in clients] == [1, 0, 1]
    assert bob.post(f"orders/{order['id']}/cancel").status_code == 404
    for who in (ann, admin):
        assert who.post(f"orders/{order['id']}/cancel").json()["state"] == "cancelled"
    assert escrowed() == [("genomics", "0.00")]


@pytest.fixture
def market(tmp_path):
    """Its one member trades for a buyer and for the seller."""
    market = Trading(World({"state_dir": str(tmp_path)}, **SETTINGS))
    projects.grant(market.world.site, ADMIN, "physics", users=["daemon"])
    return market


@pytest.mark.parametrize("order", [BUY, SELL | {"project": "physics"}], ids=["bid", "offer"])
def test_an_order_is_placed_once_for_each_idempotency_key(market, order):
    http = client_of(market.world)

    def place(key, **changes):
        headers = {"Idempotency-Key": key}
        return http.post("/api/v1/market/orders", json=order | changes, headers=headers)

    assert [place(key).json()["id"] for key in "aab"] == ["o1", "o1", "o2"]
    assert market.balances()["genomics"][1] == (10 if order is BUY else 0)
    assert "a different order, o1" in place("a", project="climate").json()["detail"]
    market.skip_to(market.world.now + 3 * HOUR)
    assert place("a").json()["id"] == "o1"


@pytest.mark.parametrize(("side", "project"), [("buy", "genomics"), ("sell", "physics")])
def test_a_double_tap_places_one_order(market, side, project):
    http = client_of(market.world)
    typed = {"side": side, "project": project, "dollars": "5", "start": ONE}
    form = form_on(http.get("/market"), "/market") | typed
    pages = [http.post("/market", data=form) for _ in range(2)]
    assert all("Order o1 is open." in page.text for page in pages)
    assert market.balances()["genomics"][1] == (5 if side == "buy" else 0)
    again = form_on(pages[1], "/market") | typed
    assert "Order o2 is open." in http.post("/market", data=again).text


def test_the_page_keeps_what_was_typed_as_text(clients):
    visitor, home = browser(clients[0])
    assert 'href="/market"' in home.text
    form = {"side": "buy", "project": "genomics", "dollars": '"><b>', "csrf": form_token(home)}
    page = visitor.post("/market", data=form | {"back": "/market"})
    assert page.status_code == 422 and 'value="&#34;&gt;&lt;b&gt;"' in page.text
    assert visitor.post("/market", data=form | {"dollars": "1", "csrf": ""}).status_code == 403


def test_a_market_that_is_off_costs_no_query_and_says_how_to_turn_it_on(tmp_path):
    world, statements = World({"state_dir": str(tmp_path)}), []
    event.listen(world.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2]))
    world.grid.qsub()
    world.run(180)
    member = client(world, create_app(world.site), "daemon")
    visitor, home = browser(member)
    assert "/market" not in home.text
    for response in (member.get("orders"), visitor.get("/market")):
        assert response.status_code == 404 and "enabled = true" in response.text
    assert statements and not any("market_" in each for each in statements)
    assert [member.get(path).status_code for path in ("contracts", "balances")] == [200, 200]
