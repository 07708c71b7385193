import sys
from pathlib import Path

import pytest

from tests.e2e.sandbox import until


@pytest.mark.slow
def test_dask_jobqueue_finishes_on_a_node_and_leaves_nothing(new_sandbox):
    sandbox, example = new_sandbox(), Path("examples/pipelines/with_dask.py").absolute()
    total, *hosts = sandbox.sh(f"{sys.executable} {example}").split()
    assert (total, {host[:3] for host in hosts}) == ("328350", {"ip-"})
    until(sandbox.is_clean)
    assert not sandbox.sh("qstat")
