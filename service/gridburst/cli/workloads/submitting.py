"""Submit a survey or a training to the service, and wait for it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import typer

from gridburst.cli import client, plans
from gridburst.cli.output import cell, headline, show_list
from gridburst.cli.plans import choose
from gridburst.cli.submit import await_end, read_deadline, send
from gridburst.common.errors import GridburstError, Invalid, Unavailable
from gridburst.common.states import JobState
from gridburst.common.units import Moment
from gridburst.plans.states import PlanState

PANEL = "Workloads"
_EXTRAS = {"survey": ("sklearn", "skops"), "train": ("numpy", "mpi4py", "PIL", "threadpoolctl")}

IsOwn = Callable[[int | None], bool]

Out = Annotated[Path, typer.Option(help="The folder for the results. Nodes must share it.")]
Local = Annotated[bool, typer.Option("--local", help="Run here, with no service.")]
Limit = Annotated[int, typer.Option(min=1, help="How many of the newest.")]
Encoding = Annotated[str, typer.Option(help="A text file's, such as cp932 for Shift-JIS.")]


def require_extra(extra: Literal["survey", "train"]) -> None:
    for module in _EXTRAS[extra]:
        if not find_spec(module):
            raise Unavailable(
                f"This needs {module}. In Gridburst's checkout: pip install '.[{extra}]'"
            )


@dataclass(frozen=True)
class Submitter:
    """How the service is to run a workload."""

    cap: str | None
    deadline: Moment | None
    option: str | None
    as_json: bool

    @classmethod
    def of(
        cls, local: bool, cap: str | None, deadline: str | None, option: str | None, as_json: bool
    ) -> Self:
        if local and (cap or deadline or option):
            raise Invalid("--cap, --deadline and --option are for the cluster. Leave out --local.")
        if option and not deadline:
            raise Invalid("--option is for a plan. Give a --deadline too.")
        return cls(cap, read_deadline(deadline), option, as_json)

    def run(
        self,
        route: str,
        body: dict[str, Any],
        detail: Callable[[IsOwn], str | None],
        advice: str = "",
    ) -> dict[str, Any]:
        """Run a workload, and return it as the API does. If it only prints an offer, exit."""
        started = send(route, body | {"python": sys.executable}, self.cap, self.deadline)
        offer, path = started["plan"], f"{route}/{started['id']}"
        if not (job := choose(offer, self.option, self.as_json) if offer else started["jobs"][0]):
            raise typer.Exit
        print(f"{headline(job)}\nThe dashboard shows it at {client.url()}{path}", file=sys.stderr)

        is_own = cache(lambda stamp: was_written_by(client.get(path), stamp))
        job = await_end(
            job, not self.as_json, lambda: detail(is_own), lambda job: _job_after(job, path)
        )
        ended = client.get(path)
        if ended["state"] != PlanState.SUCCEEDED:
            said = f"It has stopped: {ended['reason']}" if ended["reason"] else headline(job)
            raise GridburstError(f"{cell('', said)}\n{cell('', advice)}".rstrip())
        return dict(ended)


def was_written_by(run: dict[str, Any], stamp: int | None) -> bool:
    """Whether what has this job's number on it is the run's own, and not another's in `--out`."""
    return stamp in (None, *(job["grid_id"] for job in run["jobs"]))


def id_and_cost(run: dict[str, Any]) -> dict[str, str]:
    return {"id": run["id"], "cost": run["cost"]} if run else {}


def show_latest(route: str, limit: int, as_json: bool) -> None:
    columns = ("id", "user", "state", "cost", "out", "reason")
    show_list(as_json, client.get_list(route, limit), columns, f"No {route.lstrip('/')}.")


def cost_sentence(run: dict[str, Any]) -> str:
    """Return a sentence that gives the cost, or nothing if the service ran no job."""
    return f" It cost {plans.price(run['cost'])}." if run else ""


def _job_after(job: Any, path: str) -> Any | None:
    """Return the job to wait for next: the same one while its successor is yet to be submitted."""
    workload = client.get(path)
    latest = workload["jobs"][-1]
    is_due = job["state"] == JobState.SUCCEEDED and workload["state"] == PlanState.ACTIVE
    return latest if is_due or latest["id"] != job["id"] else None
