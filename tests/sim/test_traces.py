"""Reading a site's history."""

import gzip
import json
import os
import subprocess
import sys
import time
from dataclasses import astuple
from pathlib import Path

import pytest

from gridburst.common.errors import Invalid
from gridburst.sim.reading import (
    LONGEST_LINE,
    MOST_CHARACTERS,
    MOST_LINES,
    ROWS_TO_RECOGNISE,
    read_trace,
)
from gridburst.sim.trace import UNDATED

DATA = Path("../shared/data")
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no public traces here")
NOON = 1_700_000_000


def swf(job=1, submit=10, wait=5, run=60, slots=2, asked=4, limit=600, status=1, program=9):
    return (
        f"{job} {submit} {wait} {run} {slots} -1 -1 {asked} {limit} -1 {status} 7 1 {program} "
        "1 -1 -1 -1\n"
    )


def colons(job=12, task=0, times=(NOON, NOON + 10, NOON + 100), slots=4, name="fit", **more):
    fields = ["0"] * more.get("fields", 45)
    fields[:7] = "all.q", "n1", "lab", "ann", name, job, "sge"
    fields[8:11], fields[34:36] = times, (slots, task)
    fields[39], fields[41] = more.get("requests", "NONE"), more.get("pe_task", "NONE")
    return ":".join(map(str, fields)) + "\n"


def json_line(job=12, times=(NOON, NOON + 10, NOON + 100)):
    row = {"job_number": job, "owner": "ann", "job_name": "fit", "slots": 4}
    for key, moment in zip(("submission_time", "start_time", "end_time"), times, strict=True):
        row[key] = round(moment * 10**6)
    return json.dumps(row | {"failed": 0, "exit_status": 0}) + "\n"


def rows(trace):
    """(id, submit, slots, owner, name, time limit, run time, wait)"""
    return [(*astuple(job), runtime, wait) for job, runtime, wait in trace.records]


def ids(trace):
    return [record.job.id for record in trace.records]


@pytest.fixture
def read(tmp_path):
    def trace(content, name="history"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trace(tmp_path / name)

    return trace


def test_an_swf_row_is_read_field_by_field(read):
    assert rows(read(swf(job="007"))) == [("007", 10, 2, "7", "9", 600, 60, 5)]


def test_what_swf_does_not_know_is_left_out(read):
    trace = read(swf(wait=-1, slots=-1, limit=-1, program=-1))
    assert rows(trace) == [("1", 10, 4, "7", "", None, 60, None)]


def test_fractions_are_rounded_and_a_run_lasts_at_least_a_second(read):
    assert rows(read(swf(submit=10.6, wait=1.2, run=0.2))) == [("1", 11, 2, "7", "9", 600, 1, 1)]


def test_the_header_dates_an_swf_trace(read):
    assert read(f"; UnixStartTime: {NOON}\n" + swf()).origin == NOON
    assert read("; UnixStartTime: -1\n" + swf()).origin == UNDATED


def test_jobs_are_in_order_of_submission_and_then_of_the_file(read):
    assert ids(read(swf(3, submit=20) + swf(2, submit=10) + swf(1, submit=10))) == ["2", "1", "3"]


def test_jobs_that_ran_and_then_failed_or_were_cancelled_are_kept(read):
    assert ids(read(swf(1, status=0) + swf(2, status=5))) == ["1", "2"]


def test_one_file_may_mix_flavours_of_accounting(read):
    milliseconds = [1000 * (NOON + seconds) for seconds in (0, 10, 100)]
    trace = read(colons(1) + colons(2, times=milliseconds, fields=74) + json_line(3))
    assert rows(trace) == [(job, NOON, 4, "ann", "fit", None, 90, 10) for job in "123"]
    assert trace.origin == 0


def test_every_run_of_a_recurring_job_number_is_kept(read):
    trace = read(colons() * 3 + colons(task=2) * 2)
    assert ids(trace) == ["12", "12#2", "12#3", "12.2", "12.2#2"]


@pytest.mark.parametrize(("h_rt", "seconds"), [("90", 90), ("1:30:00", 5400), ("INFINITY", None)])
def test_h_rt_is_the_time_limit(read, h_rt, seconds):
    trace = read(colons(name="a:1", requests=f"-l s_rt=0:0:5,h_rt={h_rt} -pe smp 4"))
    assert rows(trace) == [("12", NOON, 4, "ann", "a:1", seconds, 90, 10)]


def test_a_job_shorter_than_a_second_counts_as_one(read):
    trace = read(colons(times=(NOON,) * 3) + json_line(times=(NOON, NOON + 0.1, NOON + 0.2)))
    assert [record.runtime for record in trace.records] == [1, 1]


def test_a_host_whose_clock_is_a_little_slow_loses_no_jobs(read):
    (record,) = read(colons(times=(NOON, NOON - 3, NOON + 7))).records
    assert (record.wait, record.runtime) == (0, 10)


def test_bytes_that_are_not_utf8_spoil_only_their_own_letters(read):
    (record,) = read(colons(name="café").encode("latin-1")).records
    assert record.job.name == "caf\ufffd"


@pytest.mark.parametrize(
    ("good", "bad", "reason"),
    [
        (swf(), swf(2, run=-1), "never started"),
        (swf(), swf(2, run=0, status=5), "never started"),
        (swf(), swf(1, status=2), "part of a run that another row sums up"),
        (swf(), swf(2, submit=-1), "impossible times"),
        (swf(), swf(2, submit=1e15), "impossible times"),
        (swf(), swf(2, run=1e9), "impossible times"),
        (swf(), swf(2, wait=1e300), "impossible times"),
        (swf(), swf(2, slots=-1, asked=-1), "impossible slots"),
        (swf(), swf(2, slots=1.5), "impossible slots"),
        (swf(), swf(2, run="nan"), "damaged row"),
        (swf(), swf(2, run="1,5"), "damaged row"),
        (swf(), swf(2)[:20], "damaged row"),
        (swf(), colons(), "damaged row"),
        (colons(), colons(times=(NOON, 0, 0)), "never started"),
        (colons(), json_line(times=(NOON, 0, 0)), "never started"),
        (colons(), colons(pe_task="1.n2"), "slave task of a parallel job"),
        (colons(), colons(times=(NOON, NOON + 9, NOON)), "impossible times"),
        (colons(), colons(times=(NOON, NOON - 3600, NOON)), "impossible times"),
        (colons(), colons(times=(0, NOON, NOON + 1)), "impossible times"),
        (colons(), colons(slots=0), "impossible slots"),
        (colons(), colons()[:70], "damaged row"),
        (colons(), json_line()[:70], "damaged row"),
    ],
)
def test_a_skipped_row_is_listed_with_its_line_and_reason(read, good, bad, reason):
    trace = read(f"{good}\n{bad}")
    assert (len(trace.records), list(trace.skipped)) == (1, [("line 3", reason)])


def test_a_file_that_begins_in_mid_row_lists_that_row(read):
    assert list(read(colons()[15:] + colons()).skipped) == [("line 1", "damaged row")]


@pytest.mark.parametrize("clean", [swf(1) + swf(2), colons(1) + json_line(2)])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\n", "  \n\n  "),
        lambda text: text.replace("\n", "\n# a note\n; another\n"),
        lambda text: "Our cluster: March\n" + text,
        lambda text: text.rstrip(),
    ],
    ids=["bom", "crlf", "cr", "tabs", "blanks", "comments", "title", "no last newline"],
)
def test_how_a_file_was_saved_changes_nothing(read, clean, saved):
    trace = read(saved(clean))
    assert (rows(trace), list(trace.skipped)) == (rows(read(clean)), [])


def test_the_name_tells_gzip_and_the_rows_tell_the_format(read):
    assert ids(read(gzip.compress(colons().encode()), "history.swf.gz")) == ["12"]
    assert ids(read(gzip.compress(swf().encode()), "accounting.gz")) == ["1"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty", "; Computer: none\n", "it has no rows"),
        ("idle", swf(run=-1) * 2, "never started: 2"),
        ("jobs.csv", "job,submit\n1,2\n", "neither SWF.*line 1 begins 'job,submit'"),
        ("queue.xml", "\n<job_info/>\n", "neither SWF.*line 2"),
        ("binary", bytes(range(256)), "neither SWF"),
        ("wide", swf().encode("utf-16"), "as UTF-8"),
        ("packed", gzip.compress(swf().encode(), mtime=0), r"named \*\.gz"),
        ("plain.gz", swf(), r"take \.gz off"),
        ("cut.gz", gzip.compress(swf().encode() * 99)[:-12], "cut short"),
        ("spoilt.gz", gzip.compress(b"")[:10] + b"\xff" * 40, "cannot be unpacked"),
        ("prose", "word\n" * ROWS_TO_RECOGNISE + swf(), "neither SWF"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
def test_a_file_with_no_job_is_refused_by_name_and_cause(read, name, content, cause):
    with pytest.raises(Invalid, match=f"/{name} .*{cause}"):
        read(content, name)


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("", "a folder"), ("pipe", "a pipe"), ("absent", "No such file")):
        with pytest.raises(Invalid, match=f"{tmp_path / name}.*{cause}"):
            read_trace(tmp_path / name)


def test_a_line_may_be_as_long_as_the_limit_and_no_longer(read):
    assert ids(read(swf() + ";" * LONGEST_LINE + "\n")) == ["1"]
    with pytest.raises(Invalid, match=r"Line 2 of .* is over 1,000,000 characters"):
        read(swf() + ";" * (LONGEST_LINE + 1) + "\n")


@pytest.mark.parametrize(
    ("piece", "copies", "cause"),
    [
        ("0" * 10**6, 10_000, "characters long"),
        ("\n" * 10**6, 10_000, "2,000,000 lines"),
        (swf() * 10_000, MOST_LINES // 1000, "2,000,000 lines"),
        (";" * 999_999 + "\n", MOST_CHARACTERS // 10**5, "1,000,000,000 characters"),
    ],
    ids=["one line", "blank lines", "good rows", "long comments"],
)
def test_a_gzip_bomb_is_refused_before_it_is_parsed(read, piece, copies, cause):
    bomb = gzip.compress(piece.encode()) * copies
    began = time.process_time()
    with pytest.raises(Invalid, match=cause):
        read(bomb, "bomb.gz")
    assert time.process_time() - began < 15


def test_reading_needs_neither_grid_engine_nor_aws():
    check = "import sys; sys.modules.update(drmaa=None, boto3=None); import gridburst.sim.reading"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_example_is_what_its_generator_writes():
    made = subprocess.check_output([sys.executable, "examples/make_trace.py"], text=True)
    assert made == Path("examples/week.swf").read_text()


def test_the_example_overflows_a_cluster_that_is_large_enough_on_average():
    trace = read_trace(Path("examples/week.swf"))
    load = sum(job.slots * runtime for job, runtime, _ in trace.records) / (32 * 7 * 86400)
    assert 0.55 < load < 0.65
    assert max(record.wait for record in trace.records) > 3600
    assert not trace.skipped


@needs_data
@pytest.mark.parametrize(
    ("name", "jobs"), [("nasa", 11104), ("lcg", 30966), ("ricc", 4353), ("hpc2n", 882)]
)
def test_the_public_traces_lose_no_job(name, jobs):
    trace = read_trace(DATA / "traces" / f"{name}.swf.gz")
    assert (len(trace.records), list(trace.skipped)) == (jobs, [])


@needs_data
def test_a_son_of_grid_engine_sites_accounting():
    trace = read_trace(DATA / "grid-engine/accounting-soge")
    assert (len(trace.records), list(trace.skipped)) == (999, [("line 605", "never started")])
    assert rows(trace)[0] == ("1.100", 1502823561, 1, "owner09", "sleep.sh", None, 38, 15)
    assert ("39", 1502995601, 24, "owner06", "job.sh", 1209600, 80782, 6) in rows(trace)
    # Both sums were worked out with awk.
    assert sum(job.slots * runtime for job, runtime, _ in trace.records) == 252_240_875
    assert sum(record.wait for record in trace.records) == 119_113


@needs_data
def test_univas_accounting():
    assert rows(read_trace(DATA / "grid-engine/accounting-univa")) == [
        ("22947", 1310761621, 1, "jdoe", "mpi-mem-test", 36000, 60, 333733),
        ("4437956", 1652111621, 16, "gpuowner", "gpujob", None, 12837, 2),
    ]


@needs_data
def test_open_cluster_schedulers_accounting():
    trace = read_trace(DATA / "grid-engine/accounting-ocs.jsonl")
    assert rows(trace) == [("10.1", 1730532912, 1, "root", "echo", None, 1, 1)]


@needs_data
@pytest.mark.parametrize("name", ["sge62", "soge-mixed-states", "soge-queue-states", "unknown-job"])
def test_a_qstat_listing_is_not_a_history(name):
    with pytest.raises(Invalid, match=rf"qstat-{name}\.xml is neither SWF"):
        read_trace(DATA / "grid-engine" / f"qstat-{name}.xml")
