"""Submit a survey or a training to the service, and wait for it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import typer

from gridburst.cli import client, plans
from gridburst.cli.output import cell, headline
from gridburst.cli.plans import choose
from gridburst.cli.submit import await_end, read_deadline, send
from gridburst.common.errors import GridburstError, Invalid, Unavailable
from gridburst.common.states import JobState
from gridburst.common.units import Moment
from gridburst.plans.states import PlanState

PANEL = "Workloads"
_EXTRAS = {"survey": ("sklearn", "skops"), "train": ("numpy", "mpi4py", "PIL", "threadpoolctl")}

Out = Annotated[Path, typer.Option(help="The folder for the results. Nodes must share it.")]
Local = Annotated[bool, typer.Option("--local", help="Run here, with no service.")]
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
        detail: Callable[[], str | None],
        failure_detail: Callable[[], str],
    ) -> dict[str, str]:
        """Run a workload, and return its `id` and `cost`. If it only prints an offer, exit."""
        started = send(route, body | {"python": sys.executable}, self.cap, self.deadline)
        offer, path = started["plan"], f"{route}/{started['id']}"
        if not (job := choose(offer, self.option, self.as_json) if offer else started["jobs"][0]):
            raise typer.Exit
        print(f"{headline(job)}\nThe dashboard shows it at {client.url()}{path}", file=sys.stderr)

        job = await_end(job, not self.as_json, detail, lambda job: _job_after(job, path))
        ended = client.get(path)
        if job["state"] != JobState.SUCCEEDED:
            raise GridburstError(f"{headline(job)}\n{cell('', failure_detail())}".rstrip())
        if ended["state"] != PlanState.SUCCEEDED:
            raise GridburstError(cell("", f"It has stopped: {ended['reason']}"))
        return {"id": ended["id"], "cost": ended["cost"]}


def cost_sentence(run: dict[str, str]) -> str:
    """Return a sentence that gives the cost, or nothing if the service ran no job."""
    return f" It cost {plans.price(run['cost'])}." if run else ""


def _job_after(job: Any, path: str) -> Any | None:
    """Return the job to wait for next: the same one while its successor is yet to be submitted."""
    workload = client.get(path)
    latest = workload["jobs"][-1]
    is_due = job["state"] == JobState.SUCCEEDED and workload["state"] == PlanState.ACTIVE
    return latest if is_due or latest["id"] != job["id"] else None
