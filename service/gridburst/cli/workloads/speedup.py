"""`gridburst speedup`."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from gridburst.cli.output import Json, print_json, show_table
from gridburst.cli.workloads import train_options
from gridburst.cli.workloads.sizing import USUAL_MOST_RANKS, calibrated, cores
from gridburst.cli.workloads.submitting import PANEL
from gridburst.common.errors import Invalid
from gridburst.common.units import HOUR, MICROS_PER_DOLLAR, dollars
from gridburst_agents.backprop.forecast import Cluster, Forecast, advice, choose, forecast, limits
from gridburst_agents.backprop.steptime import Core, Step
from gridburst_agents.backprop.training import (
    MOST_LAYERS,
    MOST_RANKS,
    Layout,
    Optimiser,
    Precision,
    Training,
    check_size,
)

app = typer.Typer()


@app.command(rich_help_panel=PANEL)
def speedup(
    layers: Annotated[str, typer.Option(help="Inputs, hidden layers, classes.")] = "784,256,10",
    batch: Annotated[int, typer.Option(min=1, max=10**9, help="Samples in each step.")] = 256,
    ranks: Annotated[
        int, typer.Option(min=1, max=MOST_RANKS, help="The most to consider.")
    ] = USUAL_MOST_RANKS,
    steps: Annotated[int, typer.Option(min=1, max=10**12, help="For the cost.")] = 100_000,
    price: Annotated[float | None, typer.Option(help="Dollars for a node for an hour.")] = None,
    optimiser: Optimiser = Training.optimiser,
    precision: Precision = Training.precision,
    gflops: Annotated[
        float | None,
        typer.Option(help="One core's rate. With it nothing is measured, and all links are alike."),
    ] = None,
    slots_per_node: train_options.SlotsPerNode = None,
    latency_ms: train_options.Latency = train_options.VPN_LATENCY_MS,
    bandwidth_mbit: train_options.Bandwidth = train_options.VPN_BANDWIDTH_MBIT,
    plot: Annotated[Path | None, typer.Option(help="An HTML file to draw it in.")] = None,
    as_json: Json = False,
) -> None:
    """Predict each training layout's speed-up and cost, and say how many nodes are worth having."""
    step = Step(train_options.widths(layers, "--layers"), batch, precision.bytes)
    if not 2 <= len(step.widths) <= MOST_LAYERS + 2:
        raise Invalid(f"--layers takes inputs, up to {MOST_LAYERS} hidden widths, and classes.")
    check_size(step.weights())
    if not all(0 < value < 1e9 for value in (price, gflops) if value is not None):
        raise Invalid("--price and --gflops must be above 0, and below a billion.")
    vpn, slots = train_options.link(latency_ms, bandwidth_mbit), slots_per_node or cores()
    if gflops:
        cluster = Cluster(Core(gflops * 1e9), slots, vpn, vpn)
    else:
        cluster = calibrated(step, optimiser, slots, vpn)

    forecasts = forecast(step, cluster, ranks)
    report = {
        "advice": advice(forecasts),
        "best": _item(choose(forecasts), steps, price),
        "constants": asdict(cluster),
        "items": [_item(each, steps, price) for each in forecasts],
    }
    if plot:
        from gridburst.cli.workloads.speedup_plot import render_plot

        plot.write_text(render_plot(step, cluster.core, forecasts), encoding="utf-8")
    if as_json:
        print_json(report)
        return
    rows = [_row(step, cluster, forecasts, count, steps, price) for count in range(1, ranks + 1)]
    paid_for = f" over {steps:,} steps" if price else ""
    print(f"Predicted speed-up over one rank, and the fastest layout's time and cost{paid_for}:")
    show_table(rows)
    print(f"\n{report['advice']}")


def _item(each: Forecast, steps: int, price: float | None) -> dict[str, Any]:
    node_hours = each.nodes * each.step_seconds * steps / HOUR
    cost = price and dollars(math.ceil(node_hours * price * MICROS_PER_DOLLAR))
    return asdict(each) | {"relative_cost": each.relative_cost, "cost": cost}


def _row(
    step: Step,
    cluster: Cluster,
    forecasts: Sequence[Forecast],
    ranks: int,
    steps: int,
    price: float | None,
) -> dict[str, Any]:
    these = [each for each in forecasts if each.ranks == ranks]
    fastest = min(these, key=lambda each: each.step_seconds)
    row: dict[str, Any] = {"ranks": ranks, "nodes": fastest.nodes}
    for layout in Layout:
        speedups = [each.speedup for each in these if each.layout is layout]
        row[layout] = f"{max(speedups):.2f}" if speedups else None
    amdahl, barrier = limits(step, cluster.core, ranks)
    row |= {"amdahl": f"{amdahl:.2f}", "barrier": f"{barrier:.2f}"}
    row |= {"step_ms": f"{fastest.step_seconds * 1e3:,.3f}"}
    row |= {"relative_cost": f"{fastest.relative_cost:.2f}"}
    return row | ({"cost": _item(fastest, steps, price)["cost"]} if price else {})
