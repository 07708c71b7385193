"""Time a tick with 100,000 waiting `qsub` jobs: `python -m benchmarks.plain_jobs`.

The tick parses a listing in Grid Engine's format. The time that qmaster would take to write it is
left out, so the ratios are upper bounds.
"""

import gc
import io
import time
from datetime import UTC
from tempfile import TemporaryDirectory
from unittest.mock import patch

from gridburst.grid.qstat import parse_queue
from gridburst.jobs.plain import MOST_CHANGES
from gridburst.jobs.search import Filter, find_jobs
from tests.world.world import ADMIN, EVERYTHING, World

JOBS = 100_000
RUNS = 3
ROW = """<job_list state="pending"><JB_job_number>{number}</JB_job_number>
<JAT_prio>0.55500</JAT_prio><JAT_ntix>0.00000</JAT_ntix><JB_nurg>0.50000</JB_nurg>
<JB_urg>1000</JB_urg><JB_rrcontr>1000</JB_rrcontr><JB_wtcontr>0</JB_wtcontr>
<JB_dlcontr>0</JB_dlcontr><JB_name>job{number}</JB_name><JB_owner>user{user}</JB_owner>
<JB_department>defaultdepartment</JB_department><state>qw</state>
<JB_submission_time>2026-03-10T11:00:00</JB_submission_time><tickets>0</tickets>
<JB_override_tickets>0</JB_override_tickets><JB_jobshare>0</JB_jobshare><otickets>0</otickets>
<ftickets>0</ftickets><stickets>0</stickets><JAT_share>0.00000</JAT_share><queue_name></queue_name>
<slots>1</slots><full_job_name>job{number}</full_job_name>
<hard_request name="h_rt" resource_contribution="0.000000">600</hard_request></job_list>"""


def main() -> None:
    gc.set_threshold(20_000)  # as the `gridburst` command does
    rows = "".join(ROW.format(number=n, user=n // 500) for n in range(1, JOBS + 1))
    listing = f"<job_info><queue_info/><job_info>{rows}</job_info></job_info>"
    with TemporaryDirectory() as folder:
        world = World({"state_dir": folder}, budget={"cap": 0})
        world.grid.read_listing = lambda: parse_queue(io.StringIO(listing), ["all.q"], UTC)
        taking_in = min(cpu_seconds(world) for _ in range(JOBS // MOST_CHANGES))
        assert find_jobs(world.database, ADMIN, Filter(search=str(JOBS)), EVERYTHING).total == 1
        rounds = [(cpu_seconds(world), cpu_seconds_without(world)) for _ in range(RUNS)]
    steady, without = map(min, zip(*rounds, strict=True))
    print("| Tick | CPU seconds | Ratio |\n|---|---:|---:|")
    for name, seconds in (
        ("that ignores plain jobs", without),
        ("in which none has changed", steady),
        (f"that takes in {MOST_CHANGES:,} new ones", taking_in),
    ):
        print(f"| {name} | {seconds:.1f} | {seconds / without:.2f} |")


def cpu_seconds(world: World) -> float:
    began = time.process_time()
    world.tick()
    return time.process_time() - began


def cpu_seconds_without(world: World) -> float:
    with patch("gridburst.autoscaler.tick.follow_plain_jobs"):
        return cpu_seconds(world)


if __name__ == "__main__":
    main()
