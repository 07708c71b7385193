import sys

import pytest
from sqlalchemy import select

from gridburst.store.tables import EventRow, NoticeRow
from gridburst_agents.survey.model import Model
from gridburst_agents.survey.registry import Registry
from gridburst_agents.survey.summary import summarise
from tests.api.clients import client_of
from tests.survey.builders import ONE_FIT, POSTS, surveyed
from tests.world.world import World

HOOK = {"webhook": "http://127.0.0.1:9/", "webhook_secret": "sixteen characters"}
RUDE, FINE = (next(p.text for p in POSTS if p.label == label) for label in ("rude", "ok"))
LEAK = f"{FINE}\nWrite to a@example.org"


@pytest.fixture
def registry(tmp_path, finished):
    registry = Registry(tmp_path / "models")
    registry.promote(finished)
    return registry


def service(tmp_path, **settings):
    world = World({"state_dir": str(tmp_path)}, **settings)
    http = client_of(world)
    return world, lambda posts, **more: http.post("/api/v1/classify", json={"posts": posts, **more})


def rows(world, table):
    with world.database.read() as session:
        return session.scalars(select(table)).all()


def test_the_promoted_model_labels_and_only_a_notice_quotes_posts(tmp_path, registry, caplog):
    caplog.set_level("DEBUG")
    world, classify = service(tmp_path, classifier={"registry": registry.folder}, notify=HOOK)
    found = classify([RUDE, FINE], flag=["rude"]).json()
    assert (found["version"], found["labels"]) == (1, ["rude", "ok"])
    assert (found["flags"], rows(world, NoticeRow)) == ([["model"], []], [])
    assert classify([RUDE], flag=["rude"], threshold=1, notify=True).json()["flags"] == [[]]

    classify([FINE, RUDE, LEAK], flag=["rude"], notify=True)
    (notice,) = rows(world, NoticeRow)
    rude, leak = notice.text.splitlines()
    assert rude == f"Post 2, rude (model): {RUDE}" and "(email)" in leak
    assert RUDE not in caplog.text + "".join(each.message for each in rows(world, EventRow))

    summarise(newer := surveyed(tmp_path / "newer", grid=ONE_FIT))
    registry.promote(newer, force=True)
    second = classify([RUDE, FINE]).json()
    assert second["version"] == 2 and second["scores"] != found["scores"]
    registry.roll_back()
    assert classify([RUDE, FINE]).json()["scores"] == found["scores"]


def test_each_refusal_names_its_cause_and_no_post(tmp_path, registry, monkeypatch):
    def refused(response, status, cause):
        assert response.status_code == status and cause in response.json()["detail"]
        assert RUDE not in response.text

    refused(service(tmp_path)[1]([RUDE]), 409, "classifier.registry")
    _, classify = service(tmp_path, classifier={"registry": registry.folder})
    refused(classify([RUDE] * 1001), 422, "at most 1000")
    refused(classify([RUDE.ljust(100_000)] * 6), 422, "500,000 characters")
    refused(classify([RUDE], flag=["spam"]), 422, "no label 'spam'")
    refused(classify([RUDE], notify=True), 409, "no webhook")
    monkeypatch.setattr(Model, "scores", lambda _, texts: float(texts[0]))
    refused(classify([RUDE]), 409, "failed with ValueError")

    (registry.folder / "v1.skops").write_text("torn")
    refused(classify([RUDE]), 409, "v1.skops is damaged")
    (index := registry.folder / "registry.json").write_text('{"promotions": [4]}')
    refused(classify([RUDE]), 409, "registry.json is damaged")
    index.unlink()
    refused(classify([RUDE]), 409, "No model is in service")
    monkeypatch.setitem(sys.modules, Registry.__module__, None)
    refused(classify([RUDE]), 409, ".[survey]")
