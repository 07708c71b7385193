"""`gridburst simulate`. It imports the simulator when it runs, so other commands start quickly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from gridburst.cli.output import Json, print_json, progress_bar, show_table
from gridburst.common.errors import Invalid
from gridburst.common.units import counted

if TYPE_CHECKING:
    from gridburst.sim.study import Study

COMPARE_UP_TO_JOBS = 2_000
"""Comparing takes about sixteen replays, which nobody should wait for unasked on a long trace."""
OUTPUTS = ("report.html", "jobs.csv", "nodes.csv", "skipped.csv")

app = typer.Typer()


@app.command(rich_help_panel="On any machine")
def simulate(
    trace: Annotated[Path, typer.Argument(help="SWF or Grid Engine accounting; may be gzipped.")],
    config: Annotated[Path, typer.Option(envvar="GRIDBURST_CONFIG", help="The settings file.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html and the CSV files.")],
    policy: Annotated[
        str,
        typer.Option(
            help="gridburst, poster, starcluster, parallelcluster, cyclecloud, "
            "cyclecloud-tuned or local-only."
        ),
    ] = "gridburst",
    local_hosts: Annotated[int | None, typer.Option(help="The local cluster's size.")] = None,
    billing: Annotated[
        str | None, typer.Option(help="For every pool: per-second, hourly or a duration.")
    ] = None,
    cap: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="In place of budget.cap.")
    ] = None,
    max_wait: Annotated[str | None, typer.Option(metavar="DURATION", help="Such as 15m.")] = None,
    spot_discount: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Give each pool a spot twin, this much cheaper."),
    ] = None,
    spot_lifetime: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="A twin's mean time to an interruption (200h)."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For the spot interruptions.")] = None,
    compare: Annotated[
        bool | None,
        typer.Option(
            help="Also replay other caps, waits and policies. "
            f"On by default for up to {COMPARE_UP_TO_JOBS:,} jobs."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Replay a cluster's history, to see what bursting would cost and how long jobs would wait."""
    from gridburst.sim.policies import check_policy
    from gridburst.sim.reading import read_trace
    from gridburst.sim.report import render_report, write_tables
    from gridburst.sim.scenario import load_scenario, runnable
    from gridburst.sim.study import run_study

    check_policy(policy)
    settings = load_scenario(
        config,
        local_hosts=local_hosts,
        billing=billing,
        cap=cap,
        max_wait=max_wait,
        seed=seed,
        spot_discount=spot_discount,
        spot_lifetime=spot_lifetime,
    )
    history = runnable(read_trace(trace), settings)
    jobs = len(history.records)
    with_comparison = jobs <= COMPARE_UP_TO_JOBS if compare is None else compare
    with _staged(out) as folder, progress_bar("Replaying", "jobs", jobs) as progress:
        study = run_study(history, settings, policy, with_comparison, progress)
        write_tables(folder, history, study.outcome)
        page = render_report(study, trace.name)
        (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    if as_json:
        print_json(study.as_json())
        return
    _describe(study)
    if compare is None and not with_comparison:
        print("\nAdd --compare to see what other caps, waits and policies would cost.")
    print(f"\nThe report is {out / 'report.html'}.")


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """Yield a temporary folder, whose files replace those in `out` once all are written."""
    for name in OUTPUTS:
        if (out / name).is_dir():
            raise Invalid(f"{out / name} is a folder. Move it, or choose another --out.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".simulate-", dir=out) as folder:
            yield Path(folder)
            for name in OUTPUTS:
                Path(folder, name).replace(out / name)
    except OSError as error:
        problem = "it is a file" if out.is_file() else error.strerror
        raise Invalid(f"Cannot write in {out}: {problem}. Choose another --out.") from error


def _describe(study: "Study") -> None:
    from gridburst.sim.figures import span

    print(study.headline, *study.warnings, sep="\n")
    for reason, count in study.skipped_by_reason.items():
        print(f"Skipped {counted(count, 'row')}: {reason}.")
    if realism := study.realism:
        print()
        for name, waits in (("Recorded", realism.recorded), ("Local-only", realism.replayed)):
            mean, median, p95 = span(waits.mean), span(waits.median), span(waits.p95)
            print(f"{name} waits: mean {mean}, median {median}, 95th percentile {p95}.")
        print(realism.advice)
    if study.comparison:
        print(f"\nWith one thing changed (a cap is for each {study.settings.budget.period}):")
        _show_comparison(study)


def _show_comparison(study: "Study") -> None:
    from gridburst.sim.figures import money, span

    rows = []
    for each in study.comparison:
        waits = each.figures.waits
        rows.append(
            {
                "replay": each.label if each.varies == "policy" else f"gridburst, {each.label}",
                "cost": money(each.figures.cost).removeprefix("$"),
                "mean_wait": waits and span(waits.mean),
                "p95_wait": waits and span(waits.p95),
                "longest": waits and span(waits.longest),
                "stranded": each.figures.stranded,
            }
        )
    show_table(rows)
