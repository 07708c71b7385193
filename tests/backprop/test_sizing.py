import time
from dataclasses import replace
from pathlib import Path

import pytest

from gridburst.cli.workloads.sizing import START_SECONDS, Sizing
from gridburst_agents.backprop.forecast import Cluster, forecast
from gridburst_agents.backprop.steptime import Core, Link, Step, grid_seconds
from gridburst_agents.backprop.training import Layout, Training

STEP, CORE, LINK = Step((250_000, 120, 5), 256), Core(1e10), Link(5e-5, 1.25e8)
SIZING = Sizing(10_000, forecast(STEP, Cluster(CORE, 4, LINK, LINK), 8))  # 8.6 hours on one rank
TRAINING = Training(Path("/data"), Path("/out"), ranks=8)


@pytest.mark.parametrize(
    ("hours", "ranks", "said"),
    [
        (20, 1, "1 rank on 1 node, in the data layout"),
        (5, 3, "3 ranks on 1 node, in the complete layout"),
        (0.5, 8, "may be late"),
        (None, 8, "2 nodes are best"),
    ],
)
def test_a_deadline_gets_the_fewest_ranks_that_are_in_time(capsys, hours, ranks, said):
    assert SIZING.fitted(TRAINING, hours and time.time() + hours * 3600).ranks == ranks
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(("ranks", "rows"), [(8, 2), (7, 1)])
def test_the_run_time_is_that_of_the_grid_that_will_be_used(ranks, rows):
    seconds = SIZING.seconds(replace(TRAINING, layout=Layout.GRID, ranks=ranks))
    assert seconds == START_SECONDS + 10_000 * grid_seconds(STEP, CORE, LINK, rows, ranks // rows)
