import csv
import json
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gridburst.cli.main import create_app
from gridburst.common.errors import Invalid
from gridburst.sim.replay import Outcome
from gridburst.sim.report import render_report, write_tables
from gridburst.sim.scenario import TOO_WIDE, load_scenario
from gridburst.sim.study import run_study
from gridburst.sim.trace import Job, Recorded, Skipped, Trace
from tests.sim.builders import site

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CONFIG = ROOT / "examples/simulate.toml"
PEER = ("--policy", "cyclecloud", "--no-compare")


def swf(folder, *jobs):
    """Each job is (submit, runtime, slots)."""
    rows = [f"{n} {s} -1 {r} {slots}{' -1' * 13}\n" for n, (s, r, slots) in enumerate(jobs, 1)]
    (path := folder / "trace.swf").write_text("".join(rows))
    return path


def simulate(trace, out, *options, config=CONFIG):
    arguments = ["simulate", trace, "--config", config, "--out", out, *options]
    return (
        CliRunner().invoke(create_app(), list(map(str, arguments)), catch_exceptions=False).stdout
    )


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_the_command_writes_the_schedule_and_prints_only_json(tmp_path):
    trace = swf(tmp_path, (10, 3180, 8), (20, 5, 9))
    printed = json.loads(simulate(trace, tmp_path / "out", *PEER, "--local-hosts", 0, "--json"))
    expected = {"jobs": 1, "skipped": 1, "cost": "0.41231", "mean_wait": 170, "p95_wait": 170}
    assert printed.items() >= expected.items() and printed["skipped_by_reason"] == {TOO_WIDE: 1}
    assert rows(tmp_path / "out/jobs.csv") == [
        ["job", "submit", "start", "end", "slots", "host"],
        ["1", "10", "180", "3360", "8", "node1"],
    ]
    assert rows(tmp_path / "out/nodes.csv") == [
        ["host", "pool", "launched", "ready", "terminated"],
        ["node1", "c7a-2xlarge", "60", "180", "3660"],
    ]
    assert rows(tmp_path / "out/skipped.csv") == [["row", "reason"], ["job 2", TOO_WIDE]]


def test_one_command_says_what_a_budget_would_buy(tmp_path):
    trace = swf(tmp_path, *[(0, 7200, 8)] * 12)
    printed = json.loads(simulate(trace, tmp_path, "--json"))
    least, *_, most = [row for row in printed["comparison"] if row["varies"] == "cap"]
    assert Decimal(least["cost"]) <= Decimal(least["settings"]["cap"]) < Decimal(most["cost"])
    assert least["mean_wait"] > most["mean_wait"]
    assert "no cap" in (tmp_path / "report.html").read_text()


def test_a_long_trace_is_compared_only_on_request(tmp_path):
    trace = swf(tmp_path, *[(n, 1, 1) for n in range(2001)])
    printed = simulate(trace, tmp_path, "--policy", "local-only")
    assert "Add --compare" in printed and "starcluster" not in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy", "slurm"], "Choose one of gridburst"),
        (["--billing", "weekly"], "--billing weekly"),
        (["--billing", "1m"], "retire_margin"),
        (["--local-hosts", "-1"], "--local-hosts -1"),
        (["--cap", "NaN"], "--cap NaN"),
        (["--max-wait", "soon"], "--max-wait soon"),
        (["--spot-discount", "100"], "below 100"),
        (["--spot-lifetime", "10h"], "Give both"),
        (["--spot-discount", "60", "--spot-lifetime", "1s"], "take to boot"),
    ],
)
def test_a_bad_option_is_named_and_destroys_no_earlier_output(tmp_path, options, message):
    (tmp_path / "jobs.csv").write_text("earlier")
    with pytest.raises(Invalid, match=message):
        simulate(swf(tmp_path, (0, 1, 1)), tmp_path, *options)
    assert (tmp_path / "jobs.csv").read_text() == "earlier"


def test_an_out_that_is_a_file_ends_the_process_with_one_message(tmp_path):
    trace = swf(tmp_path, (0, 1, 1))
    command = [sys.executable, "-m", "gridburst", "simulate", trace, "--config", CONFIG]
    done = subprocess.run([*command, "--out", trace, "--json"], capture_output=True, text=True)
    message = f"Cannot write in {trace}: it is a file. Choose another --out.\n"
    assert (done.returncode, done.stdout, done.stderr) == (1, "", message)


def test_a_spot_discount_lists_a_cheaper_twin_of_each_pool_first():
    pools = load_scenario(CONFIG, spot_discount=60, spot_lifetime="10h").pools
    assert [(pool.name, pool.spot) for pool in pools] == [
        ("c7a-2xlarge-spot", True),
        ("c7a-large-spot", True),
        ("c7a-2xlarge", False),
        ("c7a-large", False),
    ]
    assert pools[0].price_per_hour == pools[2].price_per_hour * Decimal("0.4")
    assert pools[0].spot_lifetime == 36_000


def test_a_traces_text_is_never_a_formula(tmp_path):
    job = Job("=1+1", 0, 1)
    trace = Trace([Recorded(job, 1)], [Skipped("@row", "+reason")])
    write_tables(tmp_path, trace, Outcome([], [], [job], [], 0))
    assert rows(tmp_path / "jobs.csv")[1] == ["'=1+1", "0", "", "", "1", ""]
    assert rows(tmp_path / "skipped.csv")[1] == ["'@row", "'+reason"]


def test_the_report_escapes_a_traces_text_and_loads_nothing():
    trace = Trace([Recorded(Job("1", 0, 1), 1)], [Skipped("line 2", "<b>why</b>")])
    page = render_report(run_study(trace, site(), "cyclecloud", False), "<i>name</i>")
    markup = re.sub(r"<script>.*?</script>", "", page, flags=re.DOTALL)
    assert "&lt;b&gt;why" in markup and "&lt;i&gt;name" in markup
    assert not re.search(r"<b>|<i>|src=|https?:", markup)


@pytest.mark.skipif(not (SHARED / "bench").is_dir(), reason="needs the benchmark's traces")
def test_cyclecloud_costs_what_two_other_simulators_found(tmp_path):
    trace, config = SHARED / "data/traces/hpc2n.swf.gz", SHARED / "bench/site.toml"
    printed = simulate(trace, tmp_path, *PEER, "--local-hosts", 2, "--json", config=config)
    table = (SHARED / "bench/README.md").read_text()
    reference = re.search(r"\| hpc2n \| 2 \| per-second \| ([\d.]+)", table)[1]
    assert round(Decimal(json.loads(printed)["cost"]), 2) == Decimal(reference)
