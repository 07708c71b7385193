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
SET_UP = """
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
@pytest.mark.lasts(100)
def test_two_projects_bid_for_a_slot_and_a_cloud_contract_is_delivered(sandbox):
    """This uses the API rather than the browser, because it must finish before the slot ends."""
    start = (int(time.time()) // SLOT + 3) * SLOT
    for project, value, wanted in (
        ("climate", 1, item(start) | {"service": "small"}),
        ("genomics", 6, item(start)),
        ("climate", 4, item(start)),
    ):
        post(sandbox, "orders", side="buy", project=project, value=value, items=[wanted])
    post(sandbox, "orders", side="sell", project="physics", price=240, **item(start))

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
        "climate": Decimal("9.94"),
        "(cloud)": Decimal("0.06"),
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
        form.get_by_role("button", name="Place bid").click()

    bid("11")
    expect(page.get_by_role("alert")).to_be_visible()
    bid("1")
    page.get_by_role("button", name="Cancel order").click()
    page.get_by_role("button", name="Cancel it").click()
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


@pytest.mark.slow
@pytest.mark.lasts(60)
def test_a_live_reservation_follows_its_projects_traders(as_root):
    market = {"enabled": True, "slot": "1h", "grace": "10s"}
    with open_to_all() as folder, running_sandbox(folder, **SETTINGS | {"market": market}) as box:
        box.sh(SET_UP)
        until(lambda: time.time() % 3600 < 3540)
        for command in (
            "grant physics --slots 2",
            "grant genomics --credits 10 --trader alice",
            "sell physics --slots 2 --price 1",
            "buy genomics --slots 2 --value 5",
        ):
            box.sh(f"gridburst market {command}")
        use = f"-ar {contract(box, 'genomics', 'delivered')['reservation']}"
        assert qsub(box, "bob", use).returncode and not qsub(box, "alice", f"-h {use}").returncode

        assert "Traders: alice, bob." in box.sh("gridburst market grant genomics --trader bob")
        assert qsub(box, "bob", f"-h {use}").returncode == 0
        box.sh("gridburst market grant genomics --remove-trader alice")
        assert "no suitable queues" in qsub(box, "alice", use).stderr
        box.sh("qrls -u alice,bob")
        until(lambda: (folder / "bob.out").exists())
        assert "qw" in box.sh("qstat -u alice") and not (folder / "alice.out").exists()

        # qmaster would abort if the list went while a reservation names it.
        assert "still referenced" in box.run("qconf -dul $(qconf -sul | grep _traders)").stderr
        assert "sold 2 local slots" in box.sh("COLUMNS=200 gridburst market contracts")
        assert box.sh("gridburst market balances | grep physics").count("$") == 3


def trading(new_sandbox, slots=2):
    sandbox = new_sandbox(**SETTINGS | {"sandbox": {"local_slots": slots}})
    sandbox.sh(SET_UP)
    post(sandbox, "grants", project="physics", slots=slots)
    for project in ("genomics", "climate", "optics"):
        post(sandbox, "grants", project=project, credits=10, traders=[sandbox.sh("id -un")])
    return sandbox


def item(start, end=None):
    moments = {"start": start, "end": end or start + SLOT}
    return {"slots": 2} | {
        name: datetime.fromtimestamp(moment, UTC).isoformat() for name, moment in moments.items()
    }


def win(sandbox, project, start, service="local", end=None):
    if service == "local":
        post(sandbox, "orders", side="sell", project="physics", price=1, **item(start, end))
    items = [item(start, end) | {"service": service}]
    post(sandbox, "orders", side="buy", project=project, value=1, items=items)


def queue(sandbox):
    """Each job's states, and the reservation that it names."""
    jobs = {}
    for words in map(str.split, sandbox.sh("qstat | tail -n +3").splitlines()):
        named = sandbox.sh(f"qstat -j {words[0]} | sed -n 's/^ar_id: *//p'")
        jobs.setdefault(int(words[0]), (set(), int(named or 0)))[0].add(words[4])
    return jobs


@pytest.mark.slow
@pytest.mark.lasts(110)
def test_qmaster_survives_part_done_arrays_at_a_contracts_end_with_the_service_dead(new_sandbox):
    sandbox, script = trading(new_sandbox), '[ "$SGE_TASK_ID" = 1 ] || exec sleep 6001'
    start = (int(time.time()) // SLOT + 3) * SLOT
    win(sandbox, "genomics", start)
    win(sandbox, "climate", start, "small")
    win(sandbox, "optics", start + 40 * SLOT)
    local, cloud = (
        contract(sandbox, p, "delivered")["reservation"] for p in ("genomics", "climate")
    )

    def submit(options):
        return int(sandbox.sh(f"qsub -terse -cwd -j y {options}", script).partition(".")[0])

    cut = [
        submit(f"-ar {local} -t 1-2 -l h_rt=600"),
        submit(f"-ar {local} -pe mpi 1"),
        submit(f"-ar {cloud} -t 1-3"),
    ]
    in_line = submit(f"-h -ac gridburst_contract={contract(sandbox, 'optics', 'agreed')['id']}")
    until(lambda: sandbox.running() == 4 and sandbox.sh("qacct -j | grep -c '^taskid *1 '") == "2")
    sandbox.kill_service()
    waiting, dependent = submit(f"-ar {local} -t 1-5"), submit(f"-hold_jid {cut[0]},{cut[2]}")
    until(lambda: time.time() > start + SLOT and not sandbox.instances("running"))
    assert sandbox.running() == 4

    sandbox.start_service()
    for project in ("genomics", "climate"):
        contract(sandbox, project, "fulfilled")
    following = contract(sandbox, "optics", "delivered")["reservation"]
    jobs = queue(sandbox)
    assert "hRq" in jobs.pop(cut[2])[0]  # its node was lost
    assert jobs == {
        **dict.fromkeys(cut[:2], ({"hRq"}, 0)),
        **dict.fromkeys((waiting, dependent), ({"hqw"}, 0)),
        in_line: ({"qw"}, following),
    }
    assert sandbox.sh("qrstat | tail -n +3 | awk '{print $1}'") == str(following)
    until(lambda: sandbox.run("pgrep -xf 'sleep 6001'").returncode and sandbox.is_clean())
    sandbox.sh("timeout 60 qsub -sync y -cwd -l h_rt=10 -pe smp 2 -b y true")
    assert len(sandbox.instances()) == 1  # the job that was moved in bought nothing


@pytest.mark.slow
@pytest.mark.lasts(100)
@pytest.mark.parametrize("service", ["running", "stopped"])
def test_qmaster_survives_parallel_jobs_and_a_busy_array_at_a_contracts_end(new_sandbox, service):
    sandbox = trading(new_sandbox, slots=4)
    start = (int(time.time()) // SLOT + 3) * SLOT
    four = item(start, end := start + 2 * SLOT) | {"slots": 4}
    post(sandbox, "orders", side="sell", project="physics", price=1, **four)
    for project, wanted in (("genomics", four), ("climate", four | {"service": "small"})):
        post(sandbox, "orders", side="buy", project=project, value=1, items=[wanted])
    local, cloud = (
        contract(sandbox, p, "delivered")["reservation"] for p in ("genomics", "climate")
    )
    task = "$SGE_ROOT/bin/$ARC/qrsh -inherit $host sleep 6002"
    on_each_host = f"for host in $(cut -d' ' -f1 $PE_HOSTFILE); do {task} & done"
    (wide,) = sandbox.qsub(f"{on_each_host}; wait", f"-S /bin/sh -ar {cloud} -pe mpi 4")
    (narrow,) = sandbox.qsub("exec sleep 6003", f"-ar {local} -pe smp 2")
    array = int(sandbox.sh(f"qsub -terse -cwd -j y -ar {local} -t 1-999", "sleep 1").split(".")[0])
    until(lambda: sandbox.run("pgrep -cxf 'sleep 6002'").stdout.strip() == "2")

    if service == "stopped":
        sandbox.sh("kill $GRIDBURST_PID")
        until(lambda: time.time() > end and not sandbox.instances("running"))
        assert len(sandbox.sh("qrstat | tail -n +3").splitlines()) == 2
        sandbox.start_service()
    for project in ("genomics", "climate"):
        contract(sandbox, project, "fulfilled")
    until(lambda: not sandbox.sh("qrstat") and sandbox.is_clean())

    jobs = queue(sandbox)
    assert jobs.keys() == {wide, narrow, array}
    assert all(states <= {"hRq", "hqw"} and not named for states, named in jobs.values()), jobs
    sandbox.sh("timeout 60 qsub -sync y -cwd -l h_rt=10 -pe smp 4 -b y true")
    until(lambda: "_traders" not in sandbox.sh("qconf -sul; qconf -sql"))


@pytest.mark.slow
@pytest.mark.lasts(40)
def test_a_refund_names_the_job_that_has_no_h_rt(new_sandbox):
    sandbox = trading(new_sandbox)
    (job,) = sandbox.qsub("sleep 600")
    until(sandbox.running)
    win(sandbox, "genomics", (int(time.time()) // SLOT + 2) * SLOT)
    assert (
        f"job {job}, running with no `h_rt`" in contract(sandbox, "genomics", "refunded")["reason"]
    )


@pytest.mark.slow
def test_a_reservation_that_would_expire_is_replaced_with_its_jobs_as_they_were(new_sandbox):
    sandbox = trading(new_sandbox)
    start = (int(time.time()) // SLOT + 40) * SLOT
    win(sandbox, "genomics", start)
    number = contract(sandbox, "genomics", "delivered")["reservation"]
    sandbox.kill_service()
    name = sandbox.sh(f"qrstat -ar {number} | awk '$1 == \"name\" {{print $2}}'")
    when = f"-a $(date -d @{start} +%Y%m%d%H%M.%S) -d {SLOT}"
    sandbox.sh(f"qrdel {number} && qrsub -N {name} -pe '*' 2 {when}")
    free, held = (sandbox.qsub("true", f"-ar {number + 1} {each}")[0] for each in ("", "-h"))

    sandbox.start_service()
    until(lambda: contract(sandbox, "genomics", "delivered")["reservation"] == number + 2)
    assert queue(sandbox) == {free: ({"qw"}, number + 2), held: ({"hqw"}, number + 2)}


@pytest.mark.slow
@pytest.mark.lasts(90)
def test_a_market_that_is_off_replaces_a_reservation_under_way_and_settles(new_sandbox):
    sandbox = trading(new_sandbox)
    start = (int(time.time()) // SLOT + 2) * SLOT
    end = start + 3 * SLOT
    win(sandbox, "genomics", start, end=end)
    post(sandbox, "orders", side="buy", project="climate", value=1, items=[item(end + 9 * SLOT)])
    number = contract(sandbox, "genomics", "delivered")["reservation"]
    sandbox.kill_service()
    name = sandbox.sh(f"qrstat -ar {number} | awk '$1 == \"name\" {{print $2}}'")
    sandbox.sh(f"qrdel {number} && qrsub -N {name} -pe '*' 2 -d 600")
    script = '[ "$SGE_TASK_ID" = 1 ] || exec sleep 600'
    sandbox.sh(f"qsub -cwd -j y -ar {number + 1} -t 1-4", script)
    until(lambda: sandbox.sh("qstat | grep -c ' r .* [23]$' || true") == "2")
    (waiting,) = sandbox.qsub("sleep 600", f"-ar {number + 1}")
    until(lambda: time.time() > start + 10)

    sandbox.sh("sed 's/^enabled = true/enabled = false/' $GRIDBURST_CONFIG >off.toml")
    sandbox.start_service("env GRIDBURST_CONFIG=$PWD/off.toml")
    assert sandbox.api.get("/market/orders").status_code == 404
    until(lambda: contract(sandbox, "genomics", "delivered")["reservation"] == number + 2)
    until(lambda: queue(sandbox)[waiting] == ({"r"}, number + 2))
    assert queue(sandbox)[waiting - 1] == ({"hRq", "hqw"}, 0)
    contract(sandbox, "genomics", "fulfilled")
    assert not sandbox.sh("qrstat") and queue(sandbox)[waiting] == ({"hRq"}, 0)
    assert not any(Decimal(each["escrowed"]) for each in sandbox.get("/market/balances")["items"])


@pytest.mark.slow
@pytest.mark.lasts(70)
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
