"""Preview a tick. Imports wait until they are needed, since a saved listing needs few."""

import gc
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gridburst.cli.output import Json, say
from gridburst.cli.service import PANEL, Config, read_settings
from gridburst.common.alarms import Alarms
from gridburst.common.errors import Unavailable
from gridburst.common.units import counted, dollars

if TYPE_CHECKING:
    from gridburst.autoscaler.decision.snapshot import Snapshot
    from gridburst.common.settings import Settings

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def plan(
    config: Config = None,
    qstat: Annotated[Path | None, typer.Option(help="A saved `qstat -xml -r`.")] = None,
    as_json: Json = False,
) -> None:
    """Say what a tick would do now, and change nothing."""
    gc.disable()  # a long queue is a million small values, of which none is garbage yet
    from gridburst.autoscaler.decision import preview
    from gridburst.autoscaler.decision.decide import decide
    from gridburst.autoscaler.isolation import decide_regardless
    from gridburst.cluster.tasks import SINGLE

    settings = read_settings(config)
    alarms = Alarms()
    snapshot = _from_file(qstat, settings) if qstat else _from_cluster(settings, alarms)
    if snapshot.queue is None:
        raise Unavailable(" ".join(alarms.messages))
    decision = decide_regardless(
        partial(decide, settings=settings), snapshot, settings.scaling, alarms
    )
    pending = snapshot.queue.pending
    pending_tasks = sum(1 if work.tasks is SINGLE else len(work.tasks) for work in pending)
    value = {
        "pending_tasks": pending_tasks,
        "launch": [{"pool": p, "count": n} for p, n in preview.purchase(decision).items()],
        "cost_per_hour": dollars(preview.hourly_cost(decision, snapshot, settings)),
        "ask": [
            {"scope": a.scope, "amount": dollars(a.amount), "buys": a.buys}
            for a in decision.overruns
        ],
        "moves": [{"node": m.node, "to": m.to, "reason": m.reason} for m in decision.transitions],
        "notes": decision.notes,
        "alarms": alarms.messages,
    }
    lines = [
        f"The queue has {counted(pending_tasks, 'pending task')}.",
        *(preview.intentions(decision, snapshot, settings) or ["A tick would launch nothing."]),
        *decision.notes,
        *(f"Alarm: {alarm}" for alarm in alarms.messages),
    ]
    say(as_json, value, "\n".join(lines))
    gc.freeze()  # or they would all be looked through once more on the way out


def _from_file(path: Path, settings: "Settings") -> "Snapshot":
    """Make a snapshot of a saved listing, as if no node ran and nothing had been spent."""
    from gridburst.autoscaler.decision.snapshot import Snapshot
    from gridburst.budget.scopes import Balances
    from gridburst.grid.saved import read_saved_queue

    queue = read_saved_queue(path, settings)
    return Snapshot(int(time.time()), Balances.empty(settings.budget, {}), queue, instances=())


def _from_cluster(settings: "Settings", alarms: Alarms) -> "Snapshot":
    from gridburst.autoscaler.extensions import load_extensions
    from gridburst.autoscaler.observe import observe
    from gridburst.site import Site

    with Site.visit(settings) as site:
        return observe(site, load_extensions(site), alarms)
