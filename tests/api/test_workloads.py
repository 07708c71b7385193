import json
import subprocess
import sys
import time
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from gridburst.cli import client
from gridburst.cli.main import create_app
from gridburst.common.units import DAY
from gridburst_agents.survey.folder import Survey
from tests.api.clients import client_of
from tests.api.shell_grid import survey_in, with_shell_grid
from tests.survey.builders import GRID, SAMPLE
from tests.world.world import ADMIN, OTHER_MEMBER, World

NAMES = ["survey-prepare", "survey-tasks", "survey-summary"]


@pytest.fixture
def world(tmp_path):
    world = with_shell_grid(World({"state_dir": str(tmp_path / "state")}))
    yield world
    assert world.violations == []


@pytest.fixture
def http(world):
    return client_of(world)


def start(http, kind, body, **options):
    response = http.post(f"/api/v1/{kind}", json=body, **options)
    assert response.status_code == 201, response.text
    return lambda: http.get(f"/api/v1/{kind}/{response.json()['id']}").json()


def ended(world, look):
    world.run_until(world.settled)
    world.run_until(lambda: look()["state"] != "active")
    return look()


def test_a_survey_is_three_jobs_under_one_cap_and_ends_in_a_report(world, http, finished):
    finished.report.write_text("<p>The owner's own page")
    finished.findings.write_text(finished.findings.read_text().replace("rude", "<img src=x>"))
    look = start(http, "surveys", survey_in(finished.folder, cap="5"))
    assert (look()["state"], len(look()["jobs"]), look()["findings"]) == ("active", 1, None)

    survey = ended(world, look)
    assert [job["name"] for job in survey["jobs"]] == NAMES
    first, *_, last = (Decimal(job["cap"]) for job in survey["jobs"])
    assert 5 == first > last >= 5 - Decimal(survey["cost"])
    assert Decimal(survey["cost"]) == world.budget()["spent"] > 0
    assert survey["findings"] == json.loads(finished.findings.read_text())
    assert 'href="/surveys/s1"' in http.get("/jobs/j2").text
    page = http.get("/surveys/s1").text
    assert "Confusion matrix" in page and "Cloud nodes" in page and "&lt;img src=x&gt;" in page
    assert "<img" not in page and "own page" not in page


def test_the_first_job_prepares_the_folder_and_a_second_run_needs_no_data(world, http, tmp_path):
    out = tmp_path / "it's $new"
    ended(world, start(http, "surveys", survey_in(out)))
    subprocess.run(["sh", "-c", world.grid.scripts["survey-prepare"]], check=True)
    assert Survey(out).description.grid == GRID
    assert len([*out.glob("features/*.npz")]) == 2

    ended(world, start(http, "surveys", survey_in(out, data="/gone.csv", tasks=[2])))
    assert "gone.csv" not in world.grid.scripts["survey-prepare"]
    assert "#$ -t 1-1\nset -- 2\n" in world.grid.scripts["survey-tasks"]


@pytest.mark.parametrize(
    ("traits", "jobs", "cause"),
    [({"exit_status": 3}, 2, "job j2 failed"), ({"refusal": "No room."}, 1, "refused: No room.")],
)
def test_nothing_follows_a_failure_and_old_findings_are_not_shown(
    world, http, finished, traits, jobs, cause
):
    world.grid.traits["survey-tasks"] = traits
    survey = ended(world, start(http, "surveys", survey_in(finished.folder)))
    assert (survey["state"], len(survey["jobs"]), survey["findings"]) == ("failed", jobs, None)
    assert cause in survey["reason"]


def test_cancelling_its_job_cancels_a_survey(world, http, tmp_path):
    look = start(http, "surveys", survey_in(tmp_path / "out"))
    http.post("/api/v1/jobs/j1/cancel")
    assert (ended(world, look)["state"], len(world.grid.jobs)) == ("cancelled", 1)


def test_neither_a_retry_nor_a_crash_submits_a_job_twice(world, http, tmp_path):
    for _ in range(2):
        look = start(http, "surveys", survey_in(tmp_path, cap=5), headers={"Idempotency-Key": "k"})
    world.crash_at("submitted")
    world.run_until(lambda: not world.alive)
    world.start_service()
    survey = ended(world, look)
    assert (survey["id"], [job["name"] for job in survey["jobs"]]) == ("s1", NAMES)
    assert len(world.grid.jobs) == 1 + len(GRID.tasks()) + 1


def test_with_a_deadline_nothing_runs_until_the_offer_is_accepted(world, http, finished):
    lapsing = start(http, "surveys", survey_in(finished.folder, deadline=3600))
    world.now += DAY
    look = start(http, "surveys", survey_in(finished.folder, deadline=3600))
    world.run(120)
    plan = look()["plan"]
    assert (look()["state"], world.grid.jobs, lapsing()["status"]) == ("offered", {}, 404)
    assert [stage["tasks"] for stage in plan["stages"]] == [1, 2, 1]
    http.post(f"/api/v1/plans/{plan['id']}/accept", json={"option": "cheapest"})
    survey = ended(world, look)
    assert [job["name"] for job in survey["jobs"]] == NAMES and survey["findings"]
    assert 'href="/surveys/s2"' in client_of(world, app=http.app).get("/jobs/j3").text


def test_damaged_findings_give_a_message(world, http, finished):
    look = start(http, "surveys", survey_in(finished.folder))
    good = ended(world, look)["findings"]
    damage = [
        {"curves": []},
        {"test_macro_f1": float("nan")},
        {"confusion": [[1]]},
        {"confusion": [[0] * len(good["classes"])] * len(good["classes"])},
        {"parameters": {}},
        {"posts": {}},
        {"fits": 10**400},
    ]
    texts = dict.fromkeys(["", "[", *(json.dumps(good | each) for each in damage)], "is damaged")
    for text, message in (texts | {" " * 2**21 + json.dumps(good): "over 2 MiB"}).items():
        finished.findings.write_text(text)
        assert message in look()["unreadable"]
        assert message in http.get("/surveys/s1").text


def test_a_training_shows_the_loss_of_its_latest_pass_to_its_owner_alone(world, http, tmp_path):
    body = {"data": str(SAMPLE), "out": str(tmp_path), "ranks": 3, "pe": "orte"}
    look = start(http, "trainings", body)
    assert "#$ -pe orte 3" in world.grid.scripts["train"]
    assert (look()["epochs"], look()["unreadable"]) == ([], None)
    line = '{{"epoch": {}, "loss": {}, "test_accuracy": null, "seconds": 1, "job": 1}}\n'.format
    log = tmp_path / "loss.jsonl"
    log.write_text(line(1, 9) + line(2, 8) + line(3, 7) + '{"ep\n' + line(2, 6) + line(3, "NaN"))
    assert [each["loss"] for each in look()["epochs"]] == [9, 6]
    assert '"y": [9.0, 6.0]' in http.get("/trainings/t1").text
    assert 'href="/trainings/t1"' in http.get("/jobs/j1").text

    other, admin = (client_of(world, each, http.app) for each in (OTHER_MEMBER, ADMIN))
    assert {other.get(f"{at}/trainings/t1").status_code for at in ("", "/api/v1")} == {404}
    assert http.get("/api/v1/surveys/s1").status_code == 404
    seen = admin.get("/api/v1/trainings/t1").json()
    assert (seen["epochs"], seen["unreadable"]) == ([], "Only daemon may read its results.")
    assert world.grid.readers == {"daemon"}
    kept = log.read_bytes()
    log.write_bytes(b"\xff\n")
    assert "is damaged" in look()["unreadable"]
    log.write_bytes(kept)
    assert "result.json" in ended(world, look)["unreadable"] and look()["epochs"]


def test_a_finished_model_is_replaced_only_on_request_though_a_retry_is_answered(http, tmp_path):
    body, key = {"data": str(SAMPLE), "out": str(tmp_path)}, {"Idempotency-Key": "k"}
    start(http, "trainings", body, headers=key)
    (tmp_path / "model.npz").touch()
    refusal = http.post("/api/v1/trainings", json=body)
    assert refusal.status_code == 409 and "finished model" in refusal.json()["detail"]
    assert start(http, "trainings", body, headers=key)()["id"] == "t1"
    assert start(http, "trainings", body | {"overwrite": True})()["id"] == "t2"


def test_the_train_command_gets_an_offer_for_its_predicted_time(world, http, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_http", lambda: http)
    (data := tmp_path / "t.csv").write_text("size,class\n" + "1,a\n2,b\n" * 5)
    command = f"train {data} --out {tmp_path}/out --epochs 10000000 --deadline 1h --cap 2 --json"
    world.now = int(time.time())
    offer = json.loads(CliRunner().invoke(create_app(), command, catch_exceptions=False).stdout)
    (stage,) = offer["stages"]
    assert (offer["cap"], stage["source"], world.grid.jobs) == ("2.00", "given", {})
    assert stage["task_runtime"] > 10  # a microsecond for each step


def test_bad_requests_are_refused_and_leave_nothing(world, http, tmp_path):
    out = tmp_path / "out"
    survey, training = survey_in(out), {"data": str(SAMPLE), "out": str(out)}
    for kind, body, cause in [
        ("surveys", survey | {"data": "posts.csv"}, "data: give an absolute path"),
        ("surveys", survey | {"out": f"{out}\n#$ -q other"}, "without control characters"),
        ("surveys", survey | {"data": f"{SAMPLE}.gone"}, "Cannot read"),
        ("surveys", survey | {"grid": {"c": [*range(1, 999)]}}, "the limit is 20,000"),
        ("surveys", survey | {"tasks": [3]}, "numbered 1 to 2"),
        ("trainings", training | {"ranks": 0}, "ranks must be"),
        ("trainings", training | {"pe": "a b"}, "parallel environment"),
        ("trainings", training | {"epoch": 3}, "epoch: Extra"),
    ]:
        response = http.post(f"/api/v1/{kind}", json=body)
        assert response.status_code == 422 and cause in response.json()["detail"]
    assert not world.grid.jobs and not out.exists()


def test_the_service_starts_without_numpy():
    check = "import sys, gridburst.server; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
