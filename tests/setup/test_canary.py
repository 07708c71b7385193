"""The canary's verdict must not depend on where ticks fall between its requests."""

import json

import pytest

from gridburst.cli import canary, client
from gridburst.common.errors import GridburstError

LAUNCHED_AT, READY_AT, ENDED_AT = (f"2026-01-05T09:0{minute}:00+00:00" for minute in (0, 2, 3))
JOB = {"id": "j1", "name": "canary", "grid_id": 7, "state": "queued", "reason": None}
NODE = {"id": "n-1", "host": "ip-10-20-16-4", "launched_at": LAUNCHED_AT, "cost": "0.06"}
EVENTS = [
    {"state": "ready", "at": READY_AT, "message": "its sge_execd has reported"},
    {"state": "launching", "at": LAUNCHED_AT, "message": "no free slot for job 7"},
]


class Service:
    """Answers that the node boots for so many requests, and from then on that it has ended."""

    def __init__(self, booting_for, job_after, node_reason):
        self.booting_for, self.job_after, self.node_reason = booting_for, job_after, node_reason
        self.posted = []

    def post(self, path, body=None):
        self.posted.append(path)
        return JOB

    def get(self, path, *_, **__):
        if not self.posted:
            return []
        self.booting_for -= 1
        job, node = JOB, NODE | {"state": "booting", "ended_at": None}
        if self.booting_for < 0:
            job = JOB | {"state": self.job_after}
            node = NODE | {"state": "terminated", "ended_at": ENDED_AT, "reason": self.node_reason}
        return {"/nodes": [node], "/nodes/n-1": node, "/events": EVENTS, "/jobs/j1": job}[path]


@pytest.fixture(params=range(8))
def serve(request, monkeypatch):
    def start(job_after, node_reason):
        service = Service(request.param, job_after, node_reason)
        monkeypatch.setattr(client, "get", service.get)
        monkeypatch.setattr(client, "get_list", service.get)
        monkeypatch.setattr(client, "post", service.post)
        monkeypatch.setattr(canary, "_submit", lambda: service.post("/plans"))
        monkeypatch.setattr(canary, "POLL_SECONDS", 0)
        return service

    return start


def test_a_node_that_ran_the_job_and_went_is_a_success(serve, capsys):
    serve("succeeded", "it is idle")
    canary.canary(as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert (report["seconds_to_join"], report["seconds_in_all"]) == (120, 180)


def test_a_node_that_went_without_running_the_job_is_a_failure(serve):
    service = serve("queued", "it never joined")
    with pytest.raises(GridburstError, match="The node ended: it never joined"):
        canary.canary(as_json=True)
    assert service.posted[-1] == "/jobs/j1/cancel"
