"""The market on a real Grid Engine, with one bidder in Chromium."""

import json
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.e2e.sandbox import open_to_all, running_sandbox, until

SLOT = 15
SETTINGS = {
    "market": {"enabled": True, "slot": SLOT, "horizon": "15m", "interval": "3s", "grace": "10s"},
    "scaling": {"interval": "2s", "boot_time": "12s"},
    "sandbox": {"local_slots": 2, "users": ["alice", "bob"]},
}
# Grid Engine ends a reservation's jobs this many seconds early, and 60 by default.
SET_UP = """
qconf -ssconf | sed 's/^params.*/params DURATION_OFFSET=1/' >conf && qconf -Msconf conf
for name in physics genomics climate optics; do
  printf 'name %s\\noticket 0\\nfshare 0\\nacl NONE\\nxacl NONE\\n' $name >conf && qconf -Aprj conf
done
"""


@pytest.fixture(scope="module")
def sandbox(as_root):
    with open_to_all() as folder, running_sandbox(folder, **SETTINGS) as sandbox:
        sandbox.sh(SET_UP)
        post(sandbox, "grants", project="physics", slots=2)
        post(sandbox, "grants", project="genomics", credits=10, traders=["alice"])
        post(sandbox, "grants", project="optics", credits=10, traders=["alice"])
        sandbox.sh("gridburst market grant climate --credits 10 --trader bob")
        yield sandbox


def post(sandbox, path, **body):
    sandbox.api.post(f"/market/{path}", json=body).raise_for_status()


def contract(sandbox, project, state):
    def find():
        found = sandbox.get(f"/market/contracts?state={state}")["items"]
        return next((each for each in found if each["project"] == project), None)

    return until(find)


def qsub(sandbox, user, options):
    become = f"setpriv --reuid {user} --regid $(id -g {user}) --clear-groups"
    script = "id -un; hostname; date +%s"
    return sandbox.run(f"{become} qsub -cwd -j y -o {user}.out {options}", script)


@pytest.mark.xdist_group(__name__)
def test_two_projects_bid_for_a_slot_and_a_cloud_contract_is_delivered(sandbox):
    """All of this must happen before the slot ends, so it uses nothing that is slow to start."""
    start = (int(time.time()) // SLOT + 3) * SLOT
    item = {"slots": 2, "start": datetime.fromtimestamp(start, UTC).isoformat()}
    for project, value, wanted in (
        ("climate", 1, item | {"service": "small"}),
        ("genomics", 6, item),
        ("climate", 4, item),
    ):
        post(sandbox, "orders", side="buy", project=project, value=value, items=[wanted])
    post(sandbox, "orders", side="sell", project="physics", price=240, **item)

    local = contract(sandbox, "genomics", "delivered")["reservation"]
    assert qsub(sandbox, "alice", f"-P genomics -ar {local}").returncode == 0
    assert "no suitable queues" in qsub(sandbox, "bob", f"-P climate -ar {local}").stderr
    cloud = contract(sandbox, "climate", "delivered")["reservation"]
    assert qsub(sandbox, "bob", f"-P climate -ar {cloud}").returncode == 0

    for project, user, host in (("genomics", "alice", "local1"), ("climate", "bob", "ip-")):
        contract(sandbox, project, "fulfilled")
        who, where, when = (sandbox.folder / f"{user}.out").read_text().split()
        assert who == user and where.startswith(host) and int(when) >= start

    # Physics asked $2 for what genomics valued at $6. The node billed its minimum, $0.06.
    balances = json.loads(sandbox.sh("gridburst market balances --json"))["items"]
    others = (each for each in balances if each["project"] != "optics")  # the page's bidder
    assert {each["project"]: Decimal(each["available"]) for each in others} == {
        "physics": 4,
        "genomics": 6,
        "climate": Decimal("9.47"),
        "(cloud)": Decimal("0.53"),
    }
    # The job that waited for its reservation bought nothing.
    assert len(sandbox.instances()) == 1
    until(sandbox.is_clean)


@pytest.mark.xdist_group(__name__)
def test_a_bid_from_the_page_wins_a_reservation_that_the_page_says_how_to_use(sandbox, page):
    page.goto(f"{sandbox.url}/market")
    page.get_by_label("Token").fill(sandbox.sh("gridburst token create alice"))
    page.keyboard.press("Enter")
    form = page.get_by_role("form", name="Buy")
    last_slot = form.locator("[name=start] option").last.get_attribute("value")

    def bid(dollars):
        form.get_by_label("Project").select_option("optics")
        form.get_by_label("At most").fill(dollars)
        form.get_by_label("From").select_option(last_slot)
        form.get_by_role("button").click()

    bid("11")
    expect(page.get_by_role("alert")).to_be_visible()
    bid("1")
    page.get_by_role("button", name="Cancel order").click()
    expect(page.get_by_text("cancelled")).to_be_visible()
    bid("6")
    sandbox.sh(f"gridburst market sell physics --slots 2 --price 240 --from {last_slot}")

    won = contract(sandbox, "optics", "delivered")
    page.reload()
    use = page.get_by_text(f"qsub -P optics -ar {won['reservation']}").inner_text()
    assert qsub(sandbox, "alice", use.removeprefix("qsub")).returncode == 0
    series = {(each["service"], each["market"]) for each in sandbox.get("/market/prices")["items"]}
    expect(page.locator("#chart-prices .trace")).to_have_count(len(series))
    expect(page.locator("#chart-prices .legend")).to_contain_text("local, forward")


@pytest.mark.trial
def test_a_contract_whose_local_host_stops_is_refunded(new_sandbox):
    market = {"enabled": True, "slot": "5m", "horizon": "1h", "grace": "5s"}
    sandbox = new_sandbox(market=market, sandbox={"local_slots": 2})
    sandbox.sh(SET_UP)
    until(lambda: time.time() % 300 < 240)
    for command in (
        "grant physics --slots 2",
        "grant genomics --credits 10 --trader daemon",
        "sell physics --slots 2 --price 1",
        "buy genomics --slots 2 --value 5",
    ):
        sandbox.sh(f"gridburst market {command}")
    until(lambda: sandbox.get("/market/contracts?state=delivered")["items"])
    sandbox.sh("qconf -ke local1")
    (contract,) = until(lambda: sandbox.get("/market/contracts?state=refunded")["items"], 40)
    assert "out of service" in contract["reason"]
    until(lambda: not sandbox.sh("qrstat -u '*'"))
