import json
import subprocess
import sys

import pytest
import skops.io
from typer.testing import CliRunner

from gridburst.cli.main import create_app
from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.classification import classify
from gridburst_agents.survey.model import Model
from gridburst_agents.survey.posts import Post
from gridburst_agents.survey.registry import Registry
from gridburst_agents.survey.rules import personal_details
from gridburst_agents.survey.summary import summarise
from tests.survey.builders import ONE_FIT, POSTS, SAMPLE, surveyed


def gridburst(*arguments):
    done = CliRunner().invoke(
        create_app(), [*map(str, arguments), "--json"], catch_exceptions=False
    )
    return json.loads(done.stdout)


def concluded(folder, **options):
    summarise(survey := surveyed(folder, **{"grid": ONE_FIT} | options))
    return survey


def test_a_worse_model_is_promoted_only_by_force_and_can_be_rolled_back(finished, tmp_path):
    registry = Registry(tmp_path / "models")
    worse = concluded(tmp_path / "worse", grid=ONE_FIT.model_copy(update={"c": (1e-6,)}))
    assert registry.promote(finished).version == registry.promote(finished).version == 1
    with pytest.raises(WorkloadError, match="worse than version 1"):
        registry.promote(worse)
    assert registry.promote(worse, force=True).version == 2
    assert registry.roll_back().version == 1
    assert registry.model().card == Model.load(finished.model).card
    with pytest.raises(WorkloadError, match="no earlier model"):
        registry.roll_back()

    registry.promote(worse, force=True)
    assert registry.promote(finished).version == 1
    assert len(registry.index().versions) == 2


def test_a_model_is_not_judged_on_posts_that_it_was_trained_on(finished, tmp_path):
    registry = Registry(tmp_path / "models")
    registry.promote(finished)
    with pytest.raises(WorkloadError, match="of this survey's 15 held-back posts"):
        registry.promote(concluded(tmp_path / "reshuffled", seed=1))


def test_a_file_that_could_run_code_or_is_no_model_is_refused(tmp_path):
    skops.io.dump({"on_load": subprocess.call}, tmp_path / "code.skops")
    with pytest.raises(WorkloadError, match="could run code"):
        Model.load(tmp_path / "code.skops")
    with pytest.raises(WorkloadError, match="not a model"):
        Model.load(SAMPLE)


def test_the_threshold_decides_what_the_model_flags(finished):
    model = Model.load(finished.model)
    texts = ["Shut up, you stupid fool", "教えてくださって、ありがとうございます", ""]
    rude, kind, _ = judged = classify(model, texts, flag=["RUDE"])
    assert (rude.label, kind.label) == ("rude", "ok")
    assert [each.flags for each in judged] == [["model"], [], []]
    eager = classify(model, texts, ["rude"], threshold=1e-30)
    assert [each.flags for each in eager] == [["model"], ["model"], []]
    with pytest.raises(WorkloadError, match="no label 'spam'"):
        classify(model, texts, ["spam"])


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("連絡はa.b+c@mail.example.co.jpまで", ["email"]),
        ("a@example.com or (202) 555-0143", ["email", "phone"]),
        ("電話は０９０ー００００ー０００１です", ["phone"]),
        ("+81 90 0000 0001", ["phone"]),
        ("09000000001", ["phone"]),
        ("03(0000)0003", ["phone"]),
        ("1-202-555-0143", ["phone"]),
        ("020 7946 0958", ["phone"]),
        ("@user meet @ 5.30 on 05-12-2024 10:30 or 2024-01-02", []),
        ("ISBN 978-4-00-310101-8 costs 1,000,000.00; pi is 3.0141592653", []),
    ],
)
def test_rules_find_addresses_and_phone_numbers(text, found):
    assert personal_details(text) == found


def test_the_commands_take_two_classes_from_a_file_to_flagged_posts(tmp_path):
    posts = [Post(text, "ok" if label == "ok" else "bad") for text, label in POSTS]
    data, out, models = tmp_path / "p.jsonl", tmp_path / "out", tmp_path / "models"
    data.write_text("\n".join(json.dumps(post._asdict()) for post in posts))
    (grid := tmp_path / "grid.toml").write_text(
        'features = "char1-3"\nclassifier = "logistic"\nc = 9\npercent = 100'
    )
    run = ("survey", "run", data, "--text=text", "--label=label", "--out", out, "--grid", grid)
    first, second = gridburst(*run, "--local"), gridburst(*run, "--local")
    assert first["tasks_run"] == 1 and second == first | {"tasks_run": 0}

    gridburst("survey", "promote", out, "--registry", models)
    (listed,) = gridburst("survey", "models", "--registry", models)["items"]
    assert listed["in_service"] and listed["test_macro_f1"] == first["test_macro_f1"]

    found = gridburst("classify", models, data, "--text=text", "--flag=bad")
    assert sum(a == b.label for a, b in zip(found["labels"], posts, strict=True)) > 100
    assert ["model" in each for each in found["flags"]] == [a == "bad" for a in found["labels"]]


def test_without_the_extra_the_command_starts_and_names_it():
    code = "import sys; sys.modules.update(sklearn=None, numpy=None); import gridburst.__main__"
    command = [sys.executable, "-c", code, "survey", "models", "--registry=x"]
    assert ".[survey]" in subprocess.run(command, capture_output=True, text=True).stderr
