import json
import re

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from gridburst.api.listener import create_listener
from gridburst.auth import tokens
from gridburst.server import create_app
from gridburst.store.tables import Role
from tests.world.world import HOURLY, World

JOB = {"script": "{}", "workdir": "/"}


@pytest.fixture
def world(tmp_path):
    world = World({"state_dir": str(tmp_path)}, budget={"cap": "1"}, pool=[HOURLY])
    world.grid.qsub(4)
    world.tick()
    return world


@pytest.fixture
def client(world):
    app = create_app(world.site)

    def client(user=None, role=Role.MEMBER):
        http = TestClient(app, base_url="http://testserver/api/v1")
        if user:
            http.row, http.token = tokens.create_token(
                world.site.database, world.site.clock, user, role
            )
            http.headers["Authorization"] = f"Bearer {http.token}"
        return http

    return client


def form_token(page):
    return re.search(r'name="csrf" value="(\w+)"', page.text)[1]


def browser(http):
    """Log in by the form. Return a client that has only its cookie, and the page."""
    visitor = TestClient(http.app)
    form = {"token": http.token, "csrf": form_token(visitor.get("/"))}
    return visitor, visitor.post("/login", data=form)


def test_every_api_route_needs_a_token(client):
    anonymous = client()
    paths = anonymous.app.openapi()["paths"]
    for path in paths.keys() - {"/healthz"}:
        for method in paths[path]:
            url = "http://testserver" + re.sub(r"{\w+}", "1", path)
            response = anonymous.request(method, url, json=JOB if path.endswith("jobs") else None)
            assert response.status_code == 401, path
            assert response.headers["content-type"] == "application/problem+json"


def test_a_token_is_stored_hashed_and_can_be_revoked(world, client, tmp_path):
    member = client("daemon")
    visitor, _ = browser(member)
    assert not any(member.token.encode() in file.read_bytes() for file in tmp_path.iterdir())
    assert member.get("budget").is_success
    tokens.revoke_token(world.site.database, world.site.clock, member.row.id)
    assert member.get("budget").status_code == 401
    assert "Log in" in visitor.get("/").text


def test_members_see_and_touch_only_their_own_jobs(client):
    ann, bob, admin = client("daemon"), client("nobody"), client("bin", Role.ADMIN)
    assert ann.post("jobs", json=JOB).json().items() >= {"id": "j1", "state": "queued"}.items()
    assert [who.get("jobs").json()["total"] for who in (ann, bob, admin)] == [5, 0, 5]
    for path in ("jobs/j1", "jobs/j1/tasks", "jobs/j1/output"):
        assert bob.get(path).status_code == 404
    assert bob.post("jobs/j1/cancel").status_code == 404
    assert admin.get("jobs/j1/output").status_code == 403


@pytest.mark.parametrize("path", ["approvals/1/approve", "approvals/1/deny", "pause", "drain"])
def test_members_cannot_move_the_sites_money(client, path):
    assert client("daemon").post(path).status_code == 403
    assert client("bin", Role.ADMIN).post(path).status_code == 200


def test_money_is_a_decimal_string_and_moments_are_iso(client):
    member = client("daemon")
    (request,) = member.get("approvals?state=pending").json()["items"]
    assert (request["amount"], request["created_at"]) == ("1.00", "2026-03-10T12:00:00Z")
    expected = {"cap": "1.00", "approved": "0.00", "spent": "0.00", "reserved": "1.00"}
    assert member.get("budget").json().items() >= expected.items()


def test_lists_page(client):
    member = client("daemon")
    for _ in range(3):
        member.post("jobs", json=JOB)
    first = member.get("jobs?source=gridburst&limit=2").json()
    last = member.get(f"jobs?source=gridburst&limit=2&offset={first['next_offset']}").json()
    assert [job["id"] for job in first["items"] + last["items"]] == ["j3", "j2", "j1"]
    assert last["next_offset"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"script": "#" * (2**20 + 1)}, "at most 1 MiB"),
        ({"script": "\0"}, "NUL"),
        ({"script": "\ud800"}, "script"),
        ({"script": ""}, "script"),
        ({"workdir": "here"}, "absolute"),
        ({"name": "../../etc/cron.d/x"}, "without its folder"),
        ({"name": "é" * 200}, "name"),
        ({"env": {"A=B": ""}}, "env"),
        ({"cap": "NaN"}, "cap"),
        ({"user": "root"}, "user"),
    ],
    ids=lambda value: str(value)[:20].encode("ascii", "replace").decode(),
)
def test_a_bad_job_is_refused_by_name_and_not_stored(client, change, message):
    member, headers = client("daemon"), {"Content-Type": "application/json"}
    response = member.post("jobs", content=json.dumps(JOB | change), headers=headers)
    assert response.status_code == 422
    assert message in response.json()["detail"]
    assert member.get("jobs?source=gridburst").json()["items"] == []


def test_oversized_and_overnested_input_is_refused(client):
    member, headers = client("daemon"), {"Content-Type": "application/json"}
    assert member.post("jobs", content=b" " * 9 * 2**20, headers=headers).status_code == 413
    assert member.post("jobs", content=b"[" * 100_000, headers=headers).status_code == 400
    assert member.get(f"jobs/{10**30}").status_code == 404


def test_a_form_from_another_site_approves_nothing(world, client):
    visitor, page = browser(client("bin", Role.ADMIN))
    strangers = form_token(TestClient(visitor.app).get("/"))
    for csrf in ("", strangers):
        forged = visitor.post("/approvals/1/approve", data={"csrf": csrf, "amount": "1"})
        assert forged.status_code == 403
    assert visitor.post("/api/v1/approvals/1/approve").status_code == 401
    assert len(world.pending()) == 1
    visitor.post("/approvals/1/approve", data={"csrf": form_token(page), "amount": "1"})
    assert world.budget()["approved"] == 1


def test_logging_out_ends_the_log_in_and_not_just_the_cookie(client):
    visitor, page = browser(client("daemon"))
    stolen = TestClient(visitor.app, cookies=dict(visitor.cookies))
    assert "Cloud nodes" in stolen.get("/").text
    visitor.post("/logout", data={"csrf": form_token(page)})
    assert "Cloud nodes" not in stolen.get("/").text


def test_a_jobs_name_stays_text_and_a_member_gets_no_buttons(client):
    member = client("daemon")
    member.post("jobs", json=JOB | {"script": json.dumps({"name": "<img src=x>"})})
    _, page = browser(member)
    assert "&lt;img src=x&gt;" in page.text
    assert "formaction" not in page.text


def metrics_of(http):
    families = text_string_to_metric_families(http.get("http://testserver/metrics").text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_metrics_time_ticks_joins_and_starts(world, client):
    world.run_until(world.settled)
    world.run(120)
    samples = metrics_of(client("daemon"))
    phases = {key[1] for key in samples if key[0] == "gridburst_tick_phase_seconds"}
    assert phases == {"observe", "decide", "record", "act", "follow_up"}
    joins = [samples["gridburst_node_join_seconds_bucket", le] for le in ("30", "180", "+Inf")]
    assert joins == [0, 1, 1]
    waits = [job.started_at - job.submitted_at for job in world.grid.jobs.values()]
    assert samples["gridburst_task_start_seconds_count",] == 4
    assert samples["gridburst_task_start_seconds_sum",] == sum(waits)


def test_health_and_metrics(world, client):
    samples = metrics_of(member := client("daemon"))
    assert samples["gridburst_nodes", "joining"] == samples["gridburst_pending_approvals",] == 1
    assert samples["gridburst_budget_dollars", "reserved", "site"] == 1
    assert member.get("http://testserver/healthz").status_code == 200
    world.now += 600
    assert member.get("http://testserver/healthz").status_code == 503


def test_the_node_listener_serves_nothing_else(world, client):
    admin = client("bin", Role.ADMIN)
    listener = TestClient(create_listener(world.site), headers=admin.headers)
    for path in ("/", "/api/v1/budget", "/openapi.json", "/docs", "/metrics"):
        assert listener.get(path).status_code == 404
    beat = {"number": 1, "lease_until": 0, "busy": False}
    assert listener.post(f"/nodes/{world.nodes()[0].id}/heartbeat", json=beat).status_code == 401


def test_a_member_can_neither_see_nor_act_on_anothers_job_plan_or_token(client):
    ann, bob = client("daemon"), client("nobody")
    plan = ann.post("plans", json=JOB | {"deadline": 7200, "task_runtime": 60}).json()
    assert ann.post("plans/p1/accept", json={"option": plan["options"][0]["id"]}).is_success
    visitor, page = browser(bob)
    form = {"csrf": form_token(page), "option": "rerun", "cost": "1", "sure": "yes"}
    for path in ("jobs/j1", "jobs/j1/output", "plans/p1"):
        assert (bob.get(path).status_code, visitor.get(f"/{path}").status_code) == (404, 404)
    for path in (
        "jobs/j1/cancel",
        *(f"plans/p1/{to}" for to in ("accept", "answer", "cancel")),
        "tokens/1/revoke",
    ):
        assert visitor.post(f"/{path}", data=form).status_code == 404
    statuses = [bob.get(f"events?subject={each}").status_code for each in ("j1", "p1", "job j1")]
    assert statuses == [404, 404, 403]
    assert bob.get("plans").json()["items"] == []
    assert visitor.get("/log").status_code == 403


def test_a_token_makes_tokens_only_for_its_own_user_and_no_stronger(client):
    member = client("daemon")
    assert member.post("tokens", json={"role": "admin"}).status_code == 403
    made = member.post("tokens", json={"user": "root"}).json()
    assert (made["user"], made["role"]) == ("daemon", "member")
    assert made["token"] not in member.get("tokens").text


@pytest.mark.parametrize(
    ("deadline", "status"),
    [(3600, 201), ("2026-03-10T22:00:00+09:00", 201), ("2026-03-10T13:00:00", 422), (True, 422)],
)
def test_a_deadline_is_seconds_from_now_or_a_moment_with_its_zone(client, deadline, status):
    response = client("daemon").post("plans", json=JOB | {"deadline": deadline})
    assert response.status_code == status
    assert status == 422 or response.json()["deadline"] == "2026-03-10T13:00:00Z"


def test_wrong_log_ins_are_limited_and_a_log_in_leads_to_no_other_site(world, client):
    member = client("daemon")
    visitor = TestClient(member.app)
    form = {"csrf": form_token(visitor.get("/")), "back": "//example.net"}
    tokens = ["wrong"] * 10 + [member.token]
    statuses = [visitor.post("/login", data=form | {"token": t}).status_code for t in tokens]
    assert statuses == [401] * 10 + [429]
    world.now += 60
    (redirect,) = visitor.post("/login", data=form | {"token": member.token}).history
    assert redirect.headers["location"] == "/"


def test_every_page_renders_for_each_role_and_each_state_of_a_plan(world, client):
    failing = {"name": "<i>", "tasks": 2, "runtime": 60, "exit_status": 1}
    world.answer()
    world.accept(world.offer(7200, failing), "overrun")
    world.offer(10, failing)
    world.run(60)
    world.answer()
    world.run(900)
    node = world.nodes(ended_too=True)[0].id
    paths = ["", "approvals", "jobs", "jobs/j1", "jobs/j1/output?task=1", "plans/p1", "plans/p2"]
    paths += ["submit", "nodes", f"nodes/{node}", "spend", "tokens", "plans", "jobs/1"]
    for role in Role:
        visitor, _ = browser(client("daemon", role))
        pages = {path: visitor.get(f"/{path}").raise_for_status().text for path in paths}
        assert "2 tasks failed" in pages[""] and "deadline has passed" in pages["plans/p2"]
        assert not [path for path in paths if "<i>" in pages[path]]
