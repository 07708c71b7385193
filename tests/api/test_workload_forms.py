"""The forms that start a survey and a training."""

import html
import json
import re
import shlex
from pathlib import Path

import pytest

from gridburst.api.workloads import NewSurvey, NewTraining
from gridburst.grid.helpers import unix_account
from gridburst.web.workloads.fields import FURTHER, USUAL
from gridburst.workloads.tables import Kind
from tests.api.clients import form_on
from tests.api.test_workloads import http, world
from tests.survey.builders import SAMPLE

__all__ = ["http", "world"]


@pytest.fixture
def filled(http, tmp_path):
    def fill(kind, **typed):
        columns = {"text": "text", "label": "label"} if kind == "surveys" else {}
        blank = form_on(http.get(f"/{kind}/new"), f"/{kind}")
        return blank | {"data": str(SAMPLE), "out": str(tmp_path / "out")} | columns | typed

    return fill


def options_in(script):
    return json.loads(next(word for word in shlex.split(script) if word.startswith("{")))


def faults_on(page):
    return dict(re.findall(r'id="fault-(\w+)">(.*)</p>', html.unescape(page.text)))


def test_the_forms_offer_what_the_api_does():
    offered = {kind: {field.name for field in USUAL[kind] + FURTHER[kind]} for kind in Kind}
    assert offered[Kind.SURVEY] == NewSurvey.model_fields.keys() - {"tasks"}
    assert offered[Kind.TRAINING] == NewTraining.model_fields.keys() - {"balance"}


def test_a_training_starts_once_as_it_was_typed(world, http, filled):
    typed = {"hidden": "256, 64", "batch": "full", "ranks": " 2", "ignore": "id, the date"}
    form = filled("trainings", cap="$2.50", overwrite="on", **typed)
    for once in ("same", "same", "as after a restart"):
        assert http.post("/trainings", data=form | {"once": once}).url.path == "/trainings/t1"
    sent = options_in(script := world.grid.scripts["train"])
    assert [sent[name] for name in typed] == [[256, 64], None, 2, ["id", "the date"]]
    assert (len(world.grid.jobs), world.job("j1").cap) == (1, "2.50") and "--keep" not in script


def test_a_survey_with_a_deadline_leads_to_one_offer_and_then_to_its_page(world, http, filled):
    form = filled("surveys", deadline="2h", grid="c = [1, 4]\r\npercent = 50")
    pages = [http.post("/surveys", data=form) for _ in range(2)]
    assert {page.url.path for page in pages} == {"/plans/p1"} and not world.grid.jobs
    accept = form_on(pages[0], "/plans/p1/accept") | {"option": "cheapest"}
    assert 'href="/surveys/s1"' in http.post("/plans/p1/accept", data=accept).text
    assert options_in(world.grid.scripts["survey-prepare"])["grid"]["c"] == [1, 4]


@pytest.mark.parametrize(
    ("kind", "name", "text", "cause"),
    [
        ("surveys", "data", "~/gone.csv", str(Path(unix_account("daemon").pw_dir, "gone.csv"))),
        ("surveys", "text", " ", "required"),
        ("surveys", "grid", "c = [1", "not TOML"),
        ("surveys", "grid", "colour = 1", "no such key"),
        ("surveys", "deadline", "soon", "not a deadline"),
        ("surveys", "deadline", "2001-01-01 09:00", "must be ahead"),
        ("surveys", "cap", "0,5", "decimal"),
        ("surveys", "out", "/a\x00b", "control characters"),
        ("trainings", "epochs", "0", "at least 1"),
        ("trainings", "epochs", "9" * 30, "less than"),
        ("trainings", "hidden", "wide", "integer"),
        ("trainings", "hold_back", "20", "below 1"),
        ("trainings", "task_runtime", "ages", "ages"),
        ("trainings", "code", "/gone.py", "Cannot read"),
        ("trainings", "pe", "a b", "cannot name"),
    ],
)
def test_a_fault_is_shown_beside_its_field_and_what_was_typed_is_kept(
    world, http, filled, kind, name, text, cause
):
    page = http.post(f"/{kind}", data=(form := filled(kind, **{name: text})))
    ((field, fault),) = faults_on(page).items()
    assert (page.status_code, field, world.grid.jobs) == (422, name, {}) and cause in fault
    kept = form_on(page, f"/{kind}")
    assert (kept["data"], kept["out"]) == (form["data"], form["out"])
    assert ("<details open" in page.text) == (name in ("grid", "hold_back", "code", "pe"))


def test_a_finished_model_is_named_beside_the_folder(http, filled, tmp_path):
    (tmp_path / "model.npz").touch()
    page = http.post("/trainings", data=filled("trainings", out=str(tmp_path)))
    assert "holds a finished model" in faults_on(page)["out"]
