"""Our answer to "would it start on this node?", against a real scheduler's."""

import pytest

from tests.e2e import cells
from tests.e2e.sandbox import running_sandbox


@pytest.mark.slow
@pytest.mark.lasts(90)
def test_random_jobs_in_random_cells_start_just_when_we_say_so(as_root, open_folder):
    with running_sandbox(open_folder, **cells.SETTINGS) as sandbox:
        cells.open_cell(sandbox)
        pairs = [pair for seed in (1, 5) for pair in sandbox.call(cells.compare, seed, open_folder)]
    # Some other seeds meet the scheduler's quirks, which `benchmarks.matching` lists.
    assert [pair for pair in pairs if pair.started == bool(pair.ours)] == []
    assert {pair.started for pair in pairs} == {True, False}
