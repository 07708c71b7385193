"""The market on a real Grid Engine, with one bidder in Chromium."""

import json
import time
from datetime import datetime
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.e2e.sandbox import running_sandbox, until

SETTINGS = {
    "market": {"enabled": True, "slot": "15s", "horizon": "3m", "interval": "3s", "grace": "10s"},
    "scaling": {"interval": "2s", "boot_time": "6s"},
    "sandbox": {"local_slots": 2, "users": ["alice", "bob"]},
}
# Grid Engine ends a reservation's jobs this many seconds early, and 60 by default.
SET_UP = """
qconf -ssconf | sed 's/^params.*/params DURATION_OFFSET=1/' >conf && qconf -Msconf conf
for name in physics genomics climate; do
  printf 'name %s\\noticket 0\\nfshare 0\\nacl NONE\\nxacl NONE\\n' $name >conf && qconf -Aprj conf
done
"""


def test_two_projects_bid_for_a_slot_and_a_cloud_contract_is_delivered(as_root, open_folder, page):
    with running_sandbox(open_folder, **SETTINGS) as sandbox:
        sandbox.sh(SET_UP)
        for grant in (
            {"project": "physics", "slots": 2},
            {"project": "genomics", "credits": 10, "traders": ["alice"]},
        ):
            sandbox.api.post("/market/grants", json=grant).raise_for_status()
        sandbox.sh("gridburst market grant climate --credits 10 --trader bob")
        page.goto(f"{sandbox.url}/market")
        page.get_by_label("Token").fill(sandbox.sh("gridburst token create alice"))
        page.keyboard.press("Enter")

        form = page.get_by_role("form", name="Buy")
        form.get_by_label("At most").fill("11")
        form.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_be_visible()
        starts = [each.get_attribute("value") for each in form.locator("[name=start] option").all()]
        start = next(s for s in starts[1:] if moment(s) > time.time() + 18)
        for dollars in ("1", "6"):
            form.get_by_label("At most").fill(dollars)
            form.get_by_label("Slots").fill("2")
            form.get_by_label("From").select_option(start)
            form.get_by_role("button").click()
        page.get_by_role("button", name="Cancel order o1").click()
        expect(page.get_by_text("cancelled")).to_be_visible()

        item = {"slots": 2, "start": start}
        for order in (
            {
                "side": "buy",
                "project": "climate",
                "value": 1,
                "items": [item | {"service": "small"}],
            },
            {"side": "buy", "project": "climate", "value": 4, "items": [item]},
        ):
            sandbox.api.post("/market/orders", json=order).raise_for_status()
        sandbox.sh(f"gridburst market sell physics --slots 2 --price 240 --from {start}")

        def qsub(user, options):
            script = "id -un; hostname; date +%s"
            return sandbox.run(f"{as_user(user)} qsub -cwd -j y -o {user}.out {options}", script)

        def delivered(project):
            found = sandbox.get("/market/contracts?state=delivered")["items"]
            return next((each for each in found if each["project"] == project), None)

        local = until(lambda: delivered("genomics"))
        page.reload()
        use = page.get_by_text(f"qsub -P genomics -ar {local['reservation']}").inner_text()
        assert qsub("alice", use.removeprefix("qsub")).returncode == 0
        assert "no suitable queues" in qsub("bob", f"-P climate -ar {local['reservation']}").stderr
        expect(page.locator("#chart-prices .trace")).to_have_count(2)

        cloud = until(lambda: delivered("climate"), within=60)
        assert qsub("bob", f"-P climate -ar {cloud['reservation']}").returncode == 0
        until(lambda: len(sandbox.get("/market/contracts?state=fulfilled")["items"]) == 2, 60)
        for user, host in (("alice", "local1"), ("bob", "ip-")):
            who, where, when = (open_folder / f"{user}.out").read_text().split()
            assert who == user and where.startswith(host) and int(when) >= moment(start)

        # Physics asked $2 for what genomics valued at $6. The node billed its minimum, $0.06.
        balances = json.loads(sandbox.sh("gridburst market balances --json"))["items"]
        assert {each["project"]: Decimal(each["available"]) for each in balances} == {
            "physics": 4,
            "genomics": 6,
            "climate": Decimal("9.47"),
            "(cloud)": Decimal("0.53"),
        }
        # The job that waited for its reservation bought nothing.
        assert len(sandbox.instances()) == 1
        until(sandbox.is_clean)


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


def moment(iso):
    return datetime.fromisoformat(iso).timestamp()


def as_user(user):
    return f"setpriv --reuid {user} --regid $(id -g {user}) --clear-groups"
