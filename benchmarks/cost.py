"""Price every policy on a folder of traces: `python -m benchmarks.cost TRACES SITE.toml`.

The local cluster is sized to each trace's mean load. With `--audit SCRIPT`, an outside auditor
must accept each on-demand schedule and agree on its cost, or this exits non-zero.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gridburst.common.errors import GridburstError
from gridburst.common.units import MICROS_PER_DOLLAR
from gridburst.sim.figures import Figures, money, span
from gridburst.sim.policies import POLICIES, make_policy
from gridburst.sim.reading import read_trace
from gridburst.sim.replay import Outcome, replay
from gridburst.sim.report import write_tables
from gridburst.sim.scenario import load_scenario, runnable
from gridburst.sim.trace import Trace

YARDSTICK = "cyclecloud"
BILLINGS = ("per-second", "hourly")
SPOT_DISCOUNT = 60
AUDIT_TOLERANCE_DOLLARS = 0.02  # it rounds the sum to a cent, and we round each node up to a micro


class Entry(NamedTuple):
    policy: str
    spot_lifetime: str | None = None

    def __str__(self) -> str:
        return f"{self.policy}, spot {self.spot_lifetime}" if self.spot_lifetime else self.policy


SPOT_ENTRIES = (
    Entry("gridburst", "200h"),
    Entry("cyclecloud", "200h"),
    Entry("cyclecloud-tuned", "200h"),
    Entry("gridburst", "10h"),
)


class Cell(NamedTuple):
    figures: Figures
    cpu_seconds: float


Grid = dict[Entry, list[Cell]]  # a cell for each trace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="a folder of .swf and .swf.gz files")
    parser.add_argument("site", type=Path)
    parser.add_argument("--audit", type=Path, metavar="SCRIPT")
    parser.add_argument("--policy", action="append", choices=POLICIES)
    parser.add_argument("--spot", action="store_true")
    options = parser.parse_args()

    paths = sorted([*options.traces.glob("*.swf"), *options.traces.glob("*.swf.gz")])
    if not paths:
        parser.error(f"{options.traces} holds no .swf or .swf.gz file")
    wanted = {YARDSTICK, *(options.policy or POLICIES), *(["gridburst"] if options.spot else [])}
    entries = [Entry(policy) for policy in POLICIES if policy in wanted]
    entries += SPOT_ENTRIES if options.spot else ()
    slots = load_scenario(options.site).simulation.local_slots_per_host
    traces = {path: read_trace(path) for path in paths}
    hosts = {path: hosts_for_mean_load(trace, slots) for path, trace in traces.items()}
    names = [path.name.partition(".")[0] for path in paths]
    sizes = (f"{name} {count}" for name, count in zip(names, hosts.values(), strict=True))
    print(f"Local hosts: {', '.join(sizes)}.")
    for billing in BILLINGS:
        grid = {
            entry: [measure(entry, billing, p, traces[p], hosts[p], options) for p in paths]
            for entry in entries
        }
        report(billing, names, grid)


def hosts_for_mean_load(trace: Trace, slots_per_host: int) -> int:
    """The work submitted, over the time up to the last submission."""
    slot_seconds = sum(record.runtime * record.job.slots for record in trace.records)
    return max(1, round(slot_seconds / max(trace.records[-1].job.submit, 1) / slots_per_host))


def measure(
    entry: Entry, billing: str, path: Path, trace: Trace, hosts: int, options: argparse.Namespace
) -> Cell:
    print(f"{path.name}, {billing}, {entry}", file=sys.stderr, flush=True)
    settings = load_scenario(
        options.site,
        local_hosts=hosts,
        billing=billing,
        spot_discount=SPOT_DISCOUNT if entry.spot_lifetime else None,
        spot_lifetime=entry.spot_lifetime,
    )
    trace, began = runnable(trace, settings), time.process_time()
    outcome = replay(trace, settings, make_policy(entry.policy, settings, trace.origin))
    cpu_seconds = time.process_time() - began
    # The auditor reads pools from the site's file, which has no spot twins.
    if options.audit and not entry.spot_lifetime:
        command = [options.audit, path, options.site, "--local-hosts", hosts, "--billing", billing]
        audit(command, trace, outcome)
    return Cell(Figures.of(outcome), cpu_seconds)


def audit(command: Sequence[object], trace: Trace, outcome: Outcome) -> None:
    with TemporaryDirectory() as folder:
        write_tables(Path(folder), trace, outcome)
        arguments = [sys.executable, *map(str, command), folder]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"The auditor refused the schedule: {done.stderr.strip()}")
    cost = json.loads(done.stdout)["cost"]
    if abs(cost - outcome.cost / MICROS_PER_DOLLAR) > AUDIT_TOLERANCE_DOLLARS:
        sys.exit(f"The auditor makes it ${cost}, and the simulator {money(outcome.cost)}.")


def report(billing: str, names: Sequence[str], grid: Grid) -> None:
    def each_cell(title: str, spell: Callable[[Cell], str]) -> None:
        rows = ([str(entry), *map(spell, cells)] for entry, cells in grid.items())
        table(f"{title}, {billing} billing", ["Policy", *names], rows)

    def against(title: str, policy: str, entries: Iterable[Entry]) -> None:
        rows = ([str(entry), *ratios(grid[entry], grid[Entry(policy)])] for entry in entries)
        table(f"{title}, {billing} billing", ["Policy", *names, "Geometric mean"], rows)

    each_cell("Cost", cost_of)
    against("Cost over CycleCloud's on-demand defaults", YARDSTICK, grid)
    if on_spot := [entry for entry in grid if entry.spot_lifetime]:
        against("Cost over gridburst's on demand", "gridburst", on_spot)
    each_cell("Mean and longest wait", waits_of)
    each_cell("CPU seconds a replay", lambda cell: f"{cell.cpu_seconds:.1f}")


def cost_of(cell: Cell) -> str:
    stranded = cell.figures.stranded
    return money(cell.figures.cost) + (f" ({stranded:,} stranded)" if stranded else "")


def waits_of(cell: Cell) -> str:
    waits = cell.figures.waits
    return f"{span(waits.mean)} / {span(waits.longest)}" if waits else "-"


def ratios(cells: Sequence[Cell], bases: Sequence[Cell]) -> list[str]:
    pairs = [(a.figures.cost, b.figures.cost) for a, b in zip(cells, bases, strict=True)]
    values = [cost / base if base else 0 for cost, base in pairs]
    mean = geometric_mean(values) if all(values) else 0
    return [f"{value:.3f}" if value else "-" for value in (*values, mean)]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---", *["---:"] * (len(header) - 1)], *rows):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except GridburstError as error:
        sys.exit(str(error))
