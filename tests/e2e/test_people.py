"""People who have no token, and who only type `qsub`."""

import json
import re
import shlex

import httpx
import pytest

from tests.e2e.sandbox import open_to_all, opened_up, running_sandbox, until

pytestmark = [pytest.mark.xdist_group(__name__), pytest.mark.lasts(90)]

# A log-in host: it has its own network, and its own munged with the site's key.
LOGIN_HOST = """
ip netns add login; ip link add login master cluster up type veth peer name eth0 netns login
ip -n login address add 10.20.0.12/16 dev eth0; ip -n login link set eth0 up
mkdir -m 755 /run/munge /run/login /run/key; mungekey --create --keyfile /run/key/munge.key
for host in munge login; do
  munged --force --key-file /run/key/munge.key --socket /run/$host/munge.socket.2 \\
    --pid-file /run/$host/pid --log-file /run/$host/log --seed-file /run/$host/seed
done
"""


@pytest.fixture(scope="module")
def sandbox(as_root):
    settings = {"sandbox": {"users": ["ann", "bob", "boss"]}, "auth": {"admins": ["@boss"]}}
    with open_to_all() as folder, running_sandbox(folder, opened_up(folder), **settings) as sandbox:
        sandbox.sh(f"set -e; {LOGIN_HOST}")
        sandbox.kill_service()
        sandbox.start_service(f"env GRIDBURST_SERVICE__LISTEN=0.0.0.0:{port_of(sandbox)}")
        yield sandbox


def port_of(sandbox):
    return httpx.URL(sandbox.url).port


def as_user(user, command):
    return f"env -u GRIDBURST_TOKEN setpriv --reuid {user} --regid {user} --init-groups {command}"


def on_login_host(sandbox, user, command):
    own_munged = f"mount --bind /run/login /run/munge && {as_user(user, command)}"
    url = f"GRIDBURST_URL=http://master:{port_of(sandbox)}"
    return f"{url} ip netns exec login sh -c {shlex.quote(own_munged)}"


def qsub(sandbox, user, script, options=""):
    return sandbox.sh(as_user(user, f"qsub -terse -cwd -j y -l h_rt=120 {options}"), script)


def ask(sandbox, user, words):
    return json.loads(sandbox.sh(as_user(user, f"gridburst {words} --json")))


def test_a_plain_job_is_its_owners_and_an_admins_to_see_explain_and_cancel(sandbox):
    first = qsub(sandbox, "ann", "until [ -e go ]; do sleep 0.2; done; exit 3", "-N first")
    second = qsub(sandbox, "ann", "true", f"-hold_jid {first}")
    held = qsub(sandbox, "ann", "true", "-h")
    assert ask(sandbox, "ann", f"status {held}")["reason"] == "it is on hold, by `qhold` or -h"
    assert ask(sandbox, "ann", f"status {second}")["reason"] == f"it waits for job {first} to end"
    assert "depends on" in ask(sandbox, "ann", f"why {second}")["reason"]
    assert [ask(sandbox, who, "jobs first")["items"] != [] for who in ("bob", "boss")] == [
        False,
        True,
    ]
    assert "no job" in sandbox.run(as_user("bob", f"gridburst cancel {held}")).stderr
    assert "Only an admin" in sandbox.run(as_user("ann", "gridburst pause")).stderr

    for who, job in (("ann", held), ("boss", second)):
        ask(sandbox, who, f"cancel {job}")
        assert sandbox.ended(job)["state"] == "cancelled"
    until(lambda: sandbox.job(first)["state"] == "running")
    sandbox.sh("touch go")
    until(lambda: float(sandbox.ended(first)["cost"]))
    said = sandbox.sh(as_user("ann", f"gridburst status {first}"))
    assert re.fullmatch(
        r"Job \d+ \(first\): failed: exit status 3\nHosts: ip-\S+\nCost: +\$\S+", said
    )


def test_a_plain_job_in_error_says_why_and_can_be_cancelled(sandbox):
    job = qsub(sandbox, "bob", "true", "-o missing/out")
    until(lambda: "Eqw" in (ask(sandbox, "bob", f"status {job}")["reason"] or ""))
    assert "open" in sandbox.job(job)["reason"] and sandbox.job(job)["cancellable"]
    ask(sandbox, "bob", f"cancel {job}")
    until(lambda: not sandbox.sh("qstat -u bob"))


def test_output_is_followed_while_its_path_names_the_host(sandbox):
    script = "#$ -cwd -o $HOSTNAME.out\nseq 3; until [ -e more ]; do sleep 0.2; done; echo end\n"
    job = json.loads(sandbox.sh(as_user("ann", "gridburst submit --json -"), script))["id"]
    sandbox.sh(f"{as_user('ann', f'gridburst output {job} --follow')} >followed 2>&1 &")
    until(lambda: sandbox.sh("cat followed") == "1\n2\n3")
    assert sandbox.get(f"/jobs/{job}/tasks")["items"][0]["host"].startswith("ip-")
    assert sandbox.sh(as_user("ann", f"gridburst output {job} --tail 2")) == "2\n3"
    sandbox.sh("touch more")
    until(lambda: sandbox.run("pgrep -u ann -f 'output.*--follow'").returncode)
    assert sandbox.sh("cat followed") == "1\n2\n3\nend"


def test_a_user_of_another_host_is_known_by_munge(sandbox):
    job = qsub(sandbox, "ann", "true", "-h -N afar")
    assert "held" in sandbox.sh(on_login_host(sandbox, "ann", f"gridburst status {job}"))
    assert "No job matches" in sandbox.sh(on_login_host(sandbox, "bob", "gridburst jobs afar"))
    link = sandbox.sh(on_login_host(sandbox, "ann", "gridburst login"))
    assert "Continue as ann" in sandbox.sh(f"curl -s '{link}'")


def test_a_replayed_expired_or_foreign_credential_gets_nothing(sandbox):
    def credential(options="", payload="gridburst GET /api/v1/jobs"):
        return sandbox.sh(on_login_host(sandbox, "ann", f"munge {options} -s '{payload}'"))

    def answer_to(shown):
        return httpx.get(f"{sandbox.url}/api/v1/jobs", headers={"Authorization": f"Munge {shown}"})

    def refusal(shown):
        response = answer_to(shown)
        assert response.status_code == 401
        return response.json()["detail"]

    assert answer_to(good := credential()).is_success
    assert "Replayed" in refusal(good)
    assert "another request" in refusal(credential(payload="gridburst GET /api/v1/nodes"))
    assert "refused" in refusal(good[:20] + good[21:])
    brief, probe = credential("--ttl 1"), credential("--ttl 1")
    until(lambda: "Expired" in sandbox.run("unmunge", probe).stdout)
    assert "Expired" in refusal(brief)


def test_a_request_from_a_node_gets_nothing_even_with_a_good_credential(sandbox):
    shown = sandbox.sh(as_user("ann", "munge -s 'gridburst GET /api/v1/jobs'"))
    curl = f"curl -s http://master:{port_of(sandbox)}/api/v1/jobs"
    script = f"{curl}; {curl} -H 'Authorization: Munge {shown}' -H 'X-Forwarded-For: 10.20.0.12'"
    job = qsub(sandbox, "ann", script, "-o from-node")
    until(lambda: sandbox.sh("cat from-node || true").count('"status":401') == 2)
    assert "from a cloud node" in sandbox.sh("cat from-node")
    assert sandbox.ended(job)["hosts"][0].startswith("ip-")


def test_with_no_munge_on_the_way_the_network_says_nothing_of_who_asks(sandbox):
    assert httpx.get(f"{sandbox.url}/api/v1/jobs").status_code == 401
    unset = on_login_host(sandbox, "ann", "env -u GRIDBURST_URL gridburst jobs")
    assert "Set GRIDBURST_URL" in sandbox.run(unset).stderr
