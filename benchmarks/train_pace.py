"""How well a training's first report of its pace, which corrects its plan, foretells its end.

    python -m benchmarks.train_pace

Each run is a whole training on two ranks, with its checkpoints, and is timed by the clock.
"""

import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.train import BATCH, LARGE_BATCH, RATE, RUN, WIDTHS, X, Y
from gridburst_agents.backprop.folder import PROGRESS, RESULT, Folder
from gridburst_agents.backprop.supervise import check, supervise
from gridburst_agents.backprop.training import Layout

ROUNDS, EPOCHS, TOLERANCE = 3, 70, 0.2


def main():
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := Path(folder, "data.npz"), x=X, y=Y)
        usual = replace(RUN, data=data, hidden=WIDTHS[1:-1], epochs=EPOCHS, rate=RATE, ranks=2)
        for _, batch, layout in product(range(ROUNDS), (BATCH, LARGE_BATCH), Layout):
            out, rows = Path(folder, str(len(errors))), 2 if layout is Layout.GRID else None
            run = replace(usual, out=out, batch=batch, layout=layout, grid_rows=rows)
            foretold, took = seconds_left(run)
            errors.append(foretold / took - 1)
            print(
                f"Batch {batch:5} {layout:9} {foretold:5.1f} s, took {took:5.1f} {errors[-1]:+.0%}"
            )
    near = sum(abs(each) <= TOLERANCE for each in errors)
    print(f"{near} of {len(errors)} are within {TOLERANCE:.0%}. The target is nine in ten.")


def seconds_left(run):
    """Return what the first report said was left, and what was."""
    progress, reports = run.out / PROGRESS, []

    def look():
        with suppress(FileNotFoundError):
            reports.append((progress.stat().st_mtime, json.loads(progress.read_text())))

    check(run, folder := Folder.of(run))
    supervise(run, folder, overwrite=False, in_job=False, meanwhile=look)
    reported_at, first = reports[0]
    return first["seconds_left"], (run.out / RESULT).stat().st_mtime - reported_at


if __name__ == "__main__":
    main()
