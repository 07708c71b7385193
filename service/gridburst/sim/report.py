"""Render a study as one HTML page that needs no network, with the data for its charts."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from gridburst.common.units import DAY, HOUR, MICROS_PER_DOLLAR, Seconds, counted, micros, utc
from gridburst.sim.cluster import MOST_INTERRUPTIONS
from gridburst.sim.figures import money, span
from gridburst.sim.replay import Outcome
from gridburst.sim.study import CAPPED_POLICIES, Study, as_configured
from gridburst.sim.timeline import Timeline, timeline
from gridburst.sim.trace import UNDATED, Trace

MAX_DRAWN_CAP_RATIO = 3
"""A cap above this many times the dearest period's spend would flatten the chart, if drawn."""

_templates = Environment(
    # The second loader is for the dashboard's style sheet.
    loader=ChoiceLoader([PackageLoader("gridburst.sim"), PackageLoader("gridburst.web")]),
    autoescape=True,
    undefined=StrictUndefined,
)
_templates.filters.update(money=money, span=span, counted=counted, number="{:,}".format)
_FORMULA_STARTS = ("=", "+", "-", "@")


def render_report(study: Study, trace_name: str) -> str:
    series = timeline(study.trace, study.outcome, study.settings.budget.period)
    cap, dearest = micros(study.settings.budget.cap), max(spent for _, spent in series.spend)
    draws_cap = cap <= MAX_DRAWN_CAP_RATIO * dearest
    charts = _over_time(study, series) | {
        "cap": cap / MICROS_PER_DOLLAR if draws_cap else None,
        "alternatives": _alternatives(study),
    }
    return _templates.get_template("report.html").render(
        study=study,
        settings=study.settings,
        asked=as_configured(study.policy, study.settings),
        trace_name=trace_name,
        length=study.trace.records[-1].job.submit - study.trace.records[0].job.submit,
        dated=study.trace.origin != UNDATED,
        step=series.step,
        cap=cap,
        dearest=dearest,
        draws_cap=draws_cap,
        knows_cap=study.policy in CAPPED_POLICIES,
        most_interruptions=MOST_INTERRUPTIONS,
        charts=charts,
        plotly=get_plotlyjs(),
    )


def write_tables(folder: Path, trace: Trace, outcome: Outcome) -> None:
    """Write jobs, nodes and skipped rows. A job shows its last run, or blanks if stranded."""
    runs = {run.job: run for run in outcome.runs}
    jobs = (
        (job.id, job.submit, run.start, run.end, job.slots, run.host.name)
        if (run := runs.get(job))
        else (job.id, job.submit, None, None, job.slots, None)
        for job, *_ in trace.records
    )
    nodes = (
        (node.name, node.pool and node.pool.name, node.launched, node.ready, node.terminated)
        for node in outcome.nodes
    )
    _write(folder / "jobs.csv", "job,submit,start,end,slots,host", jobs)
    _write(folder / "nodes.csv", "host,pool,launched,ready,terminated", nodes)
    _write(folder / "skipped.csv", "row,reason", trace.skipped)


def _over_time(study: Study, series: Timeline) -> dict[str, Any]:
    origin = study.trace.origin
    unit, unit_name = (DAY, "days") if study.outcome.end > 3 * DAY else (HOUR, "hours")

    def place(moment: Seconds) -> float | str:
        if origin == UNDATED:
            return round(moment / unit, 4)
        return f"{utc(origin + moment):%Y-%m-%d %H:%M:%S}"

    moments = [place(moment) for moment in series.moments]
    return {
        "time_title": f"{unit_name} into the trace" if origin == UNDATED else "UTC",
        "waiting": {"x": moments, "y": series.waiting},
        "nodes": {"x": moments, "y": series.nodes},
        "spend": {
            "x": [place(moment) for moment, _ in series.spend],
            "y": [round(spent / MICROS_PER_DOLLAR, 2) for _, spent in series.spend],
        },
    }


def _alternatives(study: Study) -> list[dict[str, Any]]:
    return [
        {
            "varies": each.varies,
            "label": each.label,
            "cost": each.figures.cost / MICROS_PER_DOLLAR,
            "wait": waits.mean,
            "wait_text": span(waits.mean),
            "stranded": each.figures.stranded,
            "ours": each.variant == as_configured("gridburst", study.settings),
        }
        for each in study.comparison
        if (waits := each.figures.waits)
    ]


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header.split(","))
        writer.writerows(map(_escaped, row) for row in rows)


def _escaped(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would otherwise run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
