import json
import subprocess
import sys

import pytest
import tomli_w

from tests.grid.test_reading import SAMPLES, needs_samples, row
from tests.world.world import POOL

POOLS = [
    POOL | {"memory": "4GiB"},
    POOL | {"name": "roomy", "memory": "64GiB", "price_per_hour": 3},
]


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "site.toml").write_text(tomli_w.dumps({"budget": {"cap": 999}, "pool": POOLS}))

    def run(listing):
        command = ["plan", "--json", "--config", tmp_path / "site.toml", "--qstat", listing]
        done = subprocess.run(
            [sys.executable, "-m", "gridburst", *command], capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        return done.stderr if done.returncode else json.loads(done.stdout)

    return run


def test_a_saved_listing_is_planned_without_a_cluster(plan, tmp_path):
    memory = '<hard_request name="h_vmem">40G</hard_request>'
    rows = (
        row("qw", memory) + row("hqw", "<tasks>1-9:1</tasks>") + row("qw", "<tasks>1-5:1</tasks>")
    )
    (tmp_path / "q.xml").write_text(f"<job_info><job_info>{rows}</job_info></job_info>")
    result = plan(tmp_path / "q.xml")
    assert result["pending_tasks"] == 15
    assert result["launch"] == [{"pool": "roomy", "count": 1}, {"pool": "small", "count": 2}]


def test_a_listing_that_is_cut_short_is_refused(plan, tmp_path):
    (tmp_path / "q.xml").write_text(f"<job_info><job_info>{row('qw')}")
    assert "cut short" in plan(tmp_path / "q.xml")


@needs_samples
def test_other_sites_listings_are_counted_rightly_or_refused_by_name(plan):
    for file in SAMPLES.glob("qstat-s*.xml"):
        assert plan(file)["pending_tasks"] == file.read_text().count('state="pending"'), file
    refusal = plan(SAMPLES / "qstat-unknown-job.xml")
    assert "qstat-unknown-job.xml" in refusal and "not a listing of jobs" in refusal
