"""The service follows the accounting file of any Grid Engine."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gridburst.cluster.tasks import Result
from gridburst.grid.accounting import Record, parse_row, records_after
from gridburst.grid.accounting_files import Cursor

SAMPLES = Path("../shared/data/grid-engine")
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample accounting files here")
NOON = 1_700_000_000


def colons(name="fit", requests="NONE", failed=0, status=0, pe_task="NONE", unit=1, fields=45):
    times = ":".join(str(unit * (NOON + seconds)) for seconds in (0, 10, 100))
    usage = "80.5:0.5:9000" + ":0" * 14
    row = (
        f"all.q:n1:lab:ann:{name}:12:sge:0:{times}:{failed}:{status}:90:{usage}:"
        f"NONE:dept:smp:4:3:81.0:0.1:0.2:{requests}:0.000000:{pe_task}:2048.000000:0:0"
    )
    return row + ":NONE" * (fields - 45)


def json_line(name="fit", requests="", failed=0, status=0, pe_task=None, inner="usage", **more):
    row = {
        "job_number": 12,
        "task_number": 3,
        "owner": "ann",
        "job_name": name,
        "hostname": "n1",
        "slots": 4,
        "submission_time": NOON * 10**6,
        "start_time": (NOON + 10) * 10**6,
        "end_time": (NOON + 100) * 10**6,
        "category": requests,
        "failed": failed,
        "exit_status": status,
        "usage": {"rusage": {"ru_wallclock": 90, "ru_maxrss": 9000}, inner: {"cpu": 81.0}},
    }
    return json.dumps(row | ({"pe_taskid": pe_task} if pe_task else {}) | more)


FLAVOURS = {
    "45 fields": colons,
    "46 fields": lambda **changes: colons(fields=46, **changes),
    "46 fields, milliseconds": lambda **changes: colons(fields=46, unit=1000, **changes),
    "52 fields, milliseconds": lambda **changes: colons(fields=52, unit=1000, **changes),
    "74 fields, milliseconds": lambda **changes: colons(fields=74, unit=1000, **changes),
    "json": json_line,
    "json with eusage": lambda **changes: json_line(inner="eusage", **changes),
}


@pytest.fixture(params=FLAVOURS)
def row(request):
    return FLAVOURS[request.param]


def all_of(file):
    return list(records_after(file, Cursor()))


@pytest.fixture
def read(tmp_path):
    def records(*lines):
        (tmp_path / "accounting").write_text("".join(f"{line}\n" for line in lines))
        return all_of(tmp_path / "accounting")

    return records


def test_every_flavour_gives_the_same_record(read, row):
    result = Result(None, 0, "n1", runtime=90)
    record = Record(12, 3, "ann", "fit", NOON, result, ended_at=NOON + 100, slots=4)
    assert read(row()) == [record]


@pytest.mark.parametrize("limit", ["h_rt=90", "h_rt=0:01:30", "h_cpu=81"])
def test_every_flavour_names_the_limit_that_killed_a_job(read, row, limit):
    (record,) = read(row(failed=37, status=137, requests=f"-l {limit},s_rt=1:00:00 -pe smp 4"))
    assert record.result.failure == f"killed at its limit {limit}"


def test_a_slave_tasks_end_is_not_its_jobs(read, row):
    assert read(row(pe_task="1.n2")) == []


@pytest.mark.parametrize("name", ["a:b", "run:7", "at 12:30:00", "7:8:9:10", ":"])
def test_a_name_may_hold_colons(read, row, name):
    (record,) = read(row(name=name, requests="-l h_rt=1:00:00"))
    assert (record.name, record.job, record.task, record.result.runtime) == (name, 12, 3, 90)


@pytest.mark.parametrize("requests", ["-l mesh_rt=5", "-l arch=lx -soft -l h_rt=5"])
def test_only_a_hard_request_by_that_very_name_is_a_limit(requests):
    assert parse_row(colons(requests=requests)).limits == {}


@pytest.mark.parametrize("whole", [colons(), json_line()])
def test_a_row_cut_anywhere_is_not_read(whole):
    assert parse_row(whole)
    assert not any(parse_row(whole[:length]) for length in range(len(whole)))


def test_rows_run_together_by_a_crash_are_not_read_as_one():
    assert parse_row(colons().partition(":0.000000")[0] + colons()) is None


@pytest.mark.parametrize(
    "damaged",
    [
        colons().replace(":90:", ":inf:"),
        colons(failed="9" * 5000),
        json_line(start_time=10**400),
        json_line(slots="many"),
        json_line(usage={"rusage": {"ru_maxrss": float("nan")}}),
        '{"a":' * 100_000,
        "#" + colons(),
    ],
    ids=["infinite", "long number", "huge time", "words", "nan", "deep", "comment"],
)
def test_a_damaged_line_does_not_hide_the_next(read, damaged):
    assert [record.name for record in read(damaged, colons(name="next"))] == ["next"]


@needs_samples
def test_univas_own_rows():
    first, second = (
        Result(None, 0, "testhost", runtime=60),
        Result(None, 0, "gpuhost", runtime=12837),
    )
    records = all_of(SAMPLES / "accounting-univa")
    assert [each.environment for each in records] == ["mype", "threads"]
    assert [replace(each, environment=None) for each in records] == [
        Record(22947, 0, "jdoe", "mpi-mem-test", 1310761621, first, 1311095414, time_limit=36000),
        Record(4437956, 0, "gpuowner", "gpujob", 1652111621, second, 1652124460, slots=16),
    ]


@needs_samples
def test_open_cluster_schedulers_own_row():
    assert all_of(SAMPLES / "accounting-ocs.jsonl") == [
        Record(10, 1, "root", "echo", 1730532912, Result(None, 0, "master", runtime=1), 1730532913)
    ]
