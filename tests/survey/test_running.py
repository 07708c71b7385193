import os
import subprocess

import numpy as np
import pytest
from sklearn.metrics import f1_score

from benchmarks.survey import grid_search_scores, survey_scores
from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.findings import Verdict
from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.model import Model
from gridburst_agents.survey.posts import Post
from gridburst_agents.survey.report import render_report
from gridburst_agents.survey.scores import macro_f1
from gridburst_agents.survey.scripts import write_scripts
from gridburst_agents.survey.summary import read_findings, summarise
from gridburst_agents.survey.tasks import logging_failure
from tests.survey.builders import GRID, ONE_FIT, POSTS, surveyed


def stamps(survey):
    files = [*survey.results.glob("*.json"), *survey.features.glob("*.npz"), survey.model]
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def test_sharing_work_changes_no_score(finished):
    assert survey_scores(finished) == pytest.approx(grid_search_scores(finished, workers=1))


def test_macro_f1_is_scikit_learns():
    truth, predicted = np.random.default_rng(0).integers([[3], [4]], size=(2, 50))
    assert macro_f1(truth, predicted) == pytest.approx(f1_score(truth, predicted, average="macro"))


def test_the_saved_model_is_the_winner_and_earns_its_score_on_posts_it_never_saw(finished):
    found, model, split = read_findings(finished), Model.load(finished.model), finished.split
    texts, truth = ([column[row] for row in split.test] for column in (split.texts, split.labels))
    assert found.validation_macro_f1 == max(
        score for _, score in finished.result(finished.tasks[0]).scores
    )
    assert found.test_macro_f1 == macro_f1(truth, model.predict(texts)) > 0.7
    assert [sum(row) for row in found.confusion] == [truth.count(each) for each in model.labels]
    assert not model.has_learnt(texts).any()


def test_a_second_run_does_only_what_is_missing_or_damaged(finished):
    before, findings = stamps(finished), read_findings(finished)
    (finished.results / "2.json").write_text('{"scores": [')
    assert (read_findings(finished), finished.permille_done()) == (None, 667)
    with pytest.raises(WorkloadError, match="1 of 2 tasks have no result"):
        summarise(finished)
    assert summarise(surveyed(finished.folder)) == findings
    assert [name for name, stamp in stamps(finished).items() if stamp != before[name]] == ["2.json"]


def test_the_array_script_runs_the_missing_task_with_the_same_result(finished):
    expected = finished.result(finished.tasks[1]).scores
    (finished.results / "2.json").unlink()
    write_scripts(finished)
    script = finished.tasks_script.read_text()
    assert "#$ -t 1-1\n" in script
    subprocess.run(["sh", "-c", script], env=os.environ | {"SGE_TASK_ID": "1"}, check=True)
    assert finished.result(finished.tasks[1]).scores == expected


@pytest.mark.parametrize(
    ("posts", "grid", "seed", "what"),
    [(POSTS[1:], GRID, 0, "data set"), (POSTS, ONE_FIT, 0, "grid"), (POSTS, GRID, 1, "seed")],
)
def test_another_survey_in_the_same_folder_is_refused(finished, posts, grid, seed, what):
    with pytest.raises(WorkloadError, match=f"a different {what}"):
        Survey.prepare(finished.folder, "posts.csv", posts, grid, seed)
    assert (
        Survey(finished.folder).split == Survey.prepare(finished.folder, "x", POSTS, GRID, 0).split
    )


def test_files_that_are_not_a_surveys_are_never_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(WorkloadError, match="not from a survey"):
        surveyed(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_failed_task_stops_no_other(tmp_path):
    wordless = [Post(f"{mark} {letter}", mark) for mark in "!?" for letter in "abcde"]
    with pytest.raises(WorkloadError, match="do not differ in their word1-1 n-grams"):
        surveyed(
            tmp_path, wordless, ONE_FIT.model_copy(update={"features": ("word1-1", "char1-1")})
        )
    assert [task.features for task in Survey(tmp_path).pending()] == ["word1-1"]


def test_an_error_that_quotes_a_post_is_logged_without_it(finished):
    with pytest.raises(WorkloadError, match="ValueError") as raised, logging_failure(finished, "x"):
        float(POSTS[0].text)
    log = (finished.logs / "x.log").read_text()
    assert "test_running.py" in log
    assert POSTS[0].text not in log + str(raised.value)


@pytest.mark.parametrize(
    ("gain", "low", "high", "posts", "answer"),
    [
        (0.04, 0.02, 0.06, 1000, "rising"),
        (0.002, 0.001, 0.003, 9000, "saturated"),
        (0.0, -0.01, 0.01, 1000, "saturated"),
        (0.04, -0.01, 0.09, 200, "unclear"),
        (0.0, 0.0, 0.0, 15, "unclear"),
    ],
)
def test_the_verdict_claims_no_more_than_its_interval_shows(gain, low, high, posts, answer):
    assert Verdict.judge(gain, low, high, posts).answer == answer


def test_names_and_labels_stay_text_in_the_report(finished):
    findings = read_findings(finished)
    findings.name = findings.classes[0].label = "<img src=x>"
    page = render_report(findings)
    assert "&lt;img src=x&gt;" in page and "<img" not in page
