"""What a survey or a training shows of its own run: its cause, results, progress and forecast."""

import json
import shlex
import shutil
from types import SimpleNamespace

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from gridburst.cli import client
from gridburst.cli.main import create_app
from gridburst.common.errors import GridburstError
from gridburst.common.units import HOUR, MINUTE, utc
from gridburst.plans.operations import get_plan
from gridburst.workloads.tables import WorkloadRow
from gridburst_agents.survey.folder import SUMMARY_JOBS
from gridburst_agents.survey.summary import summarise
from tests.api.clients import client_of
from tests.api.shell_grid import log_epochs, survey_in
from tests.api.test_workloads import ended, http, start, world
from tests.survey.builders import ONE_FIT, surveyed
from tests.world.world import ADMIN, MEMBER, OTHER_MEMBER

__all__ = ["http", "world"]

FAILING = {"exit_status": 1}


@pytest.fixture
def training(tmp_path):
    (data := tmp_path / "t.csv").write_text("size,class\n" + "1,a\n2,b\n" * 5)
    return {"data": str(data), "out": str(tmp_path / "out")}


def command(words, **environment):
    runner = CliRunner(env=environment)
    return runner.invoke(create_app(), shlex.split(words), catch_exceptions=False)


def train_as_job(job, training, options):
    words = f"train {training['data']} --out {training['out']} --local --json {options}"
    return json.loads(command(words, JOB_ID=str(job)).stdout)


def test_each_failed_training_in_a_folder_names_its_own_cause_to_its_owner(world, http, training):
    world.grid.traits["train"] = FAILING
    faults = {"<b>colour": {"label": "<b>colour"}, "not found": {"python": "/no/python"}}
    looks = [start(http, "trainings", training | each) for each in faults.values()]
    assert [world.grid.execute(job) for job in (1, 2)] == [1, 127]
    for look, cause in zip(looks, faults, strict=True):
        reason = ended(world, look)["reason"]
        assert "failed: exit status 1. " in reason and cause in reason and "Job 1" not in reason
    for path in ("/trainings/t1", "/trainings"):
        assert "&lt;b&gt;colour" in http.get(path).text
    assert "Why training t1 failed" in http.get("/jobs/j1").text

    admin = client_of(world, ADMIN, http.app)
    for path in ("/trainings", "/trainings/t1", "/api/v1/trainings", "/api/v1/trainings/t1"):
        assert "exit status 1" in admin.get(path).text and "colour" not in admin.get(path).text


@pytest.mark.parametrize("planned", [False, True])
def test_a_failed_survey_names_the_cause_even_while_its_plan_asks(world, http, tmp_path, planned):
    world.grid.traits["survey-prepare"] = FAILING
    deadline = {"deadline": HOUR} if planned else {}
    look = start(http, "surveys", survey_in(tmp_path / "out", text="tweet", **deadline))
    if planned:
        http.post("/api/v1/plans/p1/accept", json={"option": "cheapest"})
    assert world.grid.execute(1) == 1
    world.run_until(lambda: look()["jobs"][0]["state"] == "failed")
    assert "'tweet'" in look()["reason"] and "tweet" in http.get("/surveys/s1").text
    if planned:
        world.run_until(lambda: look()["plan"]["question"])
        assert "Why survey s1 failed" in http.get("/plans/p1").text


@pytest.mark.parametrize(("status", "ending"), [(3, ". No room [31m"), (137, "137")])
def test_an_array_names_a_failed_task_and_a_killed_one_is_not_quoted(
    world, http, tmp_path, status, ending
):
    world.grid.traits["survey-tasks"] = {"exit_status": status}
    look = start(http, "surveys", survey_in(tmp_path / "out"))
    world.run_until(lambda: len(look()["jobs"]) == 2)
    world.grid.log_of(2).write_bytes(b"\xff" * 100_000 + b"\nNo room\x1b[31m\n\n")
    reason = ended(world, look)["reason"]
    assert reason.startswith("task 1 of job j2 failed") and reason.endswith(ending)


def test_a_finished_training_keeps_its_own_figures_after_an_overwrite(world, http, training):
    looks, results = [], []
    for job, epochs in ((1, 3), (2, 5)):
        looks.append(start(http, "trainings", training | {"epochs": epochs, "overwrite": True}))
        assert looks[-1]()["epochs"] == []
        results.append(train_as_job(job, training, f"--epochs {epochs} --overwrite"))
        assert ended(world, looks[-1])["result"]["final_loss"] == results[-1]["final_loss"]
    first = looks[0]()
    assert [each["epoch"] for each in first["epochs"]] == [1, 2, 3] and not first["result"]
    assert first["epochs"][-1]["loss"] == results[0]["final_loss"] != results[1]["final_loss"]
    page = http.get("/trainings/t1").text
    assert "3 of 3" in page and "A later run has replaced its model" in page

    shutil.rmtree(training["out"])
    train_as_job("none", training, "--epochs 2")
    assert [(look()["epochs"], look()["result"]) for look in looks] == [([], None)] * 2


def test_a_training_shows_what_it_resumed_from_and_nothing_of_a_run_beside_it(http, training):
    look = start(http, "trainings", training)
    log_epochs(training["out"], 7, [9, 8, 7])
    for job, loss, epoch in ((1, 6, 3), (8, 50, 1), (1, 5, 4), (8, 40, 2)):
        log_epochs(training["out"], job, [loss], epoch)
    assert [each["loss"] for each in look()["epochs"]] == [9, 8, 6, 5]


def test_a_training_from_before_lines_were_stamped_keeps_its_loss(world, http, training):
    old, new = (start(http, "trainings", training) for _ in range(2))
    with world.database.write() as session:
        session.execute(update(WorkloadRow).filter_by(id=1).values(epochs=None))
    log_epochs(training["out"], None, [9, 8])
    assert (len(old()["epochs"]), new()["epochs"]) == (2, [])
    log_epochs(training["out"], 2, [5])
    assert [[each["loss"] for each in look()["epochs"]] for look in (old, new)] == [[9, 8], [5]]


def test_a_survey_does_not_show_the_findings_of_another_in_its_folder(world, http, finished):
    look = start(http, "surveys", survey_in(finished.folder))
    findings = ended(world, look)["findings"]
    (summaries := finished.folder / SUMMARY_JOBS).write_text("")
    assert world.grid.execute(max(job.number for job in world.grid.jobs.values())) == 0
    assert look()["findings"] == findings
    summaries.unlink()  # as in a folder from before there was one
    assert look()["findings"] == findings

    shutil.rmtree(finished.folder)
    summarise(surveyed(finished.folder, grid=ONE_FIT))
    assert not look()["findings"] and "A later survey has replaced" in look()["unreadable"]


def test_a_model_that_appears_while_a_job_waits_stops_the_job(world, http, training, tmp_path):
    world.grid.traits["train"] = FAILING
    look = start(http, "trainings", training)
    (tmp_path / "out/model.npz").write_text("another's")
    assert world.grid.execute(1) == 1
    assert "holds a model that another run finished" in ended(world, look)["reason"]
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["job.log", "model.npz"]


def test_a_training_gives_its_total_and_has_no_chart_before_its_first_epoch(http, training):
    look = start(http, "trainings", training | {"epochs": 40})
    page = http.get("/trainings/t1").text
    assert look()["total_epochs"] == 40 and "Epoch 1 of 40" in page and "data-figure" not in page
    log_epochs(training["out"], 1, [9, 8])
    page = http.get("/trainings/t1").text
    assert "2 of 40" in page and "data-figure" in page


@pytest.mark.parametrize(("given", "takes"), [(10 * MINUTE, 2 * HOUR), (50 * MINUTE, 20 * MINUTE)])
def test_a_plan_corrects_its_forecast_from_the_first_steps(
    world, http, training, tmp_path, given, takes
):
    world.grid.traits["train"] = {"runtime": takes}
    look = start(http, "trainings", training | {"deadline": 1.5 * HOUR, "task_runtime": given})
    http.post("/api/v1/plans/p1/accept", json={"option": "cheapest"})
    world.run_until(lambda: look()["jobs"][0]["state"] == "running")
    ends_at, progress = world.now + takes, tmp_path / "out/progress.json"

    def plan_after(seconds, text=None):
        for _ in range(0, seconds, 10):
            progress.write_text(text or json.dumps({"job": 1, "seconds_left": ends_at - world.now}))
            world.run(10)
        return get_plan(world.database, MEMBER, "p1")

    for junk in ('{"job": 2, "seconds_left": 9}', '{"job": 1, "seconds_left": NaN}', "["):
        assert plan_after(MINUTE, junk).stages[0].source == "given"
    plan = plan_after(3 * MINUTE)
    assert abs(plan.forecast.finish_at - utc(ends_at)).total_seconds() <= 2 * MINUTE
    assert (plan.question and plan.question.kind) == ("late" if takes > HOUR else None)
    assert "from its pace so far" in http.get("/plans/p1").text
    plan_after(ends_at - world.now)
    assert ended(world, look)["state"] == "succeeded"


def test_lists_show_a_members_own_and_an_admin_all(world, http, training, tmp_path, monkeypatch):
    other, admin = (client_of(world, each, http.app) for each in (OTHER_MEMBER, ADMIN))
    start(http, "trainings", training)
    start(other, "trainings", training | {"out": str(tmp_path / "private")})
    start(http, "surveys", survey_in(tmp_path / "survey", deadline=HOUR))
    monkeypatch.setattr(client, "_http", lambda: http)
    for kind, own, every in (("trainings", "t1", ["t2", "t1"]), ("surveys", "s3", ["s3"])):
        assert [each["id"] for each in admin.get(f"/api/v1/{kind}").json()["items"]] == every
        assert [each["id"] for each in json.loads(command(f"{kind} --json").stdout)["items"]] == [
            own
        ]
        assert command(kind).stdout.splitlines()[1].startswith(own)
        page = http.get(f"/{kind}").text
        assert f'href="/{kind}/{own}"' in page and "private" not in page
    assert admin.get("/api/v1/trainings?limit=1").json()["next_offset"] == 1


def test_the_train_command_shows_only_its_own_epochs_and_cause(world, http, training, monkeypatch):
    world.grid.traits["train"] = FAILING

    def between_polls(_):
        log_epochs(training["out"], 1, [0.25])
        log_epochs(training["out"], 2, [0.75])
        world.grid.log_of(1).write_text("Job 1: No memory.\nJob 2: Another's.\n")
        world.run(MINUTE)

    monkeypatch.setattr(client, "_http", lambda: http)
    monkeypatch.setattr("gridburst.cli.submit.time", SimpleNamespace(sleep=between_polls))
    done = CliRunner().invoke(create_app(), ["train", training["data"], "--out", training["out"]])
    assert isinstance(done.exception, GridburstError) and str(done.exception).endswith("No memory.")
    assert "loss 0.25" in done.stderr and "0.75" not in done.stderr
