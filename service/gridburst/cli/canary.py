"""`gridburst canary`: test a node's whole life, with a job that only a new node can run."""

import re
import sys
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import typer

from gridburst.cli import client
from gridburst.cli.output import Json, cell, headline, say
from gridburst.cli.setup import PANEL
from gridburst.cli.submit import POLL_SECONDS
from gridburst.cluster.configuration import UNBORN_HOST
from gridburst.common.errors import GridburstError
from gridburst.common.states import JOB_ENDS, JobState, NodeState
from gridburst.common.units import HOUR, duration

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def canary(as_json: Json = False) -> None:
    """Buy one node, run a job on it in this folder, let it go, and report the time and cost."""
    earlier = {node["id"] for node in client.get_list("/nodes", 1000, all=True)}
    job = _submit()
    try:
        node = _await_node(job, earlier)
        _await_job(job, node)
    except (GridburstError, KeyboardInterrupt):
        with suppress(GridburstError):
            client.post(f"/jobs/{job['id']}/cancel")
        raise
    with suppress(GridburstError):  # it may have gone already, but an hourly one would stay
        client.post(f"/nodes/{node['id']}/drain")
    while (node := _node(node["id"]))["state"] != NodeState.TERMINATED:
        time.sleep(POLL_SECONDS)

    launched_at = _moment(node["launched_at"])
    events = client.get_list("/events", subject=node["id"])
    first = {each["state"]: _moment(each["at"]) - launched_at for each in events}
    report = {
        "node": node["id"],
        "host": node["host"],
        "seconds_to_join": first.get("ready") or first["retiring"],
        "seconds_in_all": _moment(node["ended_at"]) - launched_at,
        "cost": node["cost"],
    }
    text = (
        f"{node['host']} joined within {duration(report['seconds_to_join'])}, ran a job, and was "
        f"gone after {duration(report['seconds_in_all'])}. It cost ${node['cost']}."
    )
    say(as_json, report, text)


def _submit() -> Any:
    """Submit the job as a plan, since only a plan buys without waiting for `max_wait`."""
    script = f"#$ -N canary -cwd -j y -o /dev/null -r n -l hostname={UNBORN_HOST}*\ntrue\n"
    body = {"script": script, "workdir": str(Path.cwd()), "deadline": HOUR, "task_runtime": 5}
    plan = client.post("/plans", body)
    if not (options := [each for each in plan["options"] if each["nodes"]]):
        raise GridburstError(f"No node can be bought. {plan['reason'] or ''}")
    return client.post(f"/plans/{plan['id']}/accept", {"option": options[0]["id"]})


def _await_node(job: Any, earlier: set[str]) -> Any:
    last_reason = None
    while True:
        job = _job(job["id"])  # first, so that a job that has ended has its node in the list
        for node in client.get_list("/nodes", 1000, all=True):
            if node["id"] not in earlier and _was_bought_for(node, job):
                return node
        if job["state"] in JOB_ENDS:
            advice = "Try again when none is running."
            raise GridburstError(f"No node was bought. {headline(job)}. {advice}")
        if last_reason != (last_reason := job["reason"]) and last_reason:
            print(headline(job), file=sys.stderr)
        time.sleep(POLL_SECONDS)


def _was_bought_for(node: Any, job: Any) -> bool:
    launch = client.get_list("/events", subject=node["id"])[-1]
    return bool(re.search(rf"\b{job['grid_id']}\b", launch["message"]))


def _await_job(job: Any, node: Any) -> None:
    print(f"Node {node['id']} is booting.", file=sys.stderr)
    while True:
        node = _node(node["id"])  # first, or the job could have run between the two readings
        if (job := _job(job["id"]))["state"] in JOB_ENDS:
            break
        if node["ended_at"] and job["state"] == JobState.QUEUED:
            cause = cell("", node["reason"])
            raise GridburstError(f"The node ended: {cause}. See `gridburst console {node['id']}`.")
        time.sleep(POLL_SECONDS)
    if job["state"] != JobState.SUCCEEDED:
        raise GridburstError(headline(job))


def _job(name: str) -> Any:
    return client.get(f"/jobs/{name}")


def _node(name: str) -> Any:
    return client.get(f"/nodes/{name}")


def _moment(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())
