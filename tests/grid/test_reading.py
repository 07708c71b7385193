import io
import os
import pwd
import subprocess
import sys
from datetime import UTC
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gridburst.cluster.queue import Activity
from gridburst.common.errors import Unavailable
from gridburst.common.settings import Grid, Settings
from gridburst.grid.accounting import records_after
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.engine import GridEngine
from gridburst.grid.qstat import parse_queue

SAMPLES = Path("../shared/data/grid-engine")
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample listings here")


def listing(queues="", pending=""):
    xml = f"<job_info><queue_info>{queues}</queue_info><job_info>{pending}</job_info></job_info>"
    return parse_queue(io.StringIO(xml), ["all.q"], UTC)


def sample(name):
    with (SAMPLES / name).open() as file:
        return parse_queue(file, ["all.q"], UTC)


def row(state, more="", name="job"):
    return (
        f'<job_list state="{"pending" if "q" in state else "running"}">'
        f"<JB_job_number>7</JB_job_number><JB_name>{name}</JB_name><state>{state}</state>"
        "<JB_submission_time>2026-03-10T12:00:00</JB_submission_time>"
        f"<slots>1</slots>{more}</job_list>"
    )


def instance(name, total, used=0, more=""):
    slots = f"<slots_used>{used}</slots_used><slots_total>{total}</slots_total>"
    return f"<Queue-List><name>{name}</name>{slots}{more}</Queue-List>"


def record(failed=0, status=0, start=5, wall=3, memory=900, requests="NONE", pe_task="NONE"):
    fields = ["0"] * 45
    fields[1:6] = "host", "group", "ann", "job", "12"
    fields[9], fields[11], fields[12], fields[13], fields[16] = start, failed, status, wall, memory
    fields[39], fields[41] = requests, pe_task
    return ":".join(map(str, fields)) + "\n"


@pytest.fixture
def accounting(tmp_path):
    def read(text):
        (tmp_path / "accounting").write_text(text)
        return list(records_after(tmp_path / "accounting", Cursor()))

    return read


@pytest.mark.parametrize(
    ("state", "activity"),
    [("qw", "queued"), ("Rq", "queued"), ("hqw", "held"), ("hRq", "held"), ("Eqw", "error")],
)
def test_pending_states(state, activity):
    assert listing(pending=row(state)).pending[0].activity == activity


def test_a_task_list_with_commas_ranges_and_steps():
    (work,) = listing(pending=row("qw", "<tasks>2,4-10:3</tasks>")).pending
    assert list(work.tasks) == [2, 4, 7, 10]


@pytest.mark.parametrize("state", ["t", "s", "S", "dr", "hr"])
def test_any_task_on_a_host_makes_it_busy(state):
    (work,) = listing(instance("all.q@a.example", 2, 1, row(state))).work_on("a")
    assert work.activity is Activity.RUNNING


def test_only_usable_slots_are_free():
    hosts = listing(
        instance("all.q@shared", 8, 1)
        + instance("long.q@shared", 8, 3)
        + instance("all.q@off", 4, more="<state>au</state>")
        + instance("gpu.q@other", 4)
    ).hosts
    assert {name: host.free_slots for name, host in hosts.items()} == {
        "shared": 4,
        "off": 0,
        "other": 0,
    }
    assert not hosts["off"].reachable


@pytest.mark.parametrize("xml", ["", "<job_info><queue_info>", "<comunication_error/>"])
def test_an_unreadable_queue_is_not_an_empty_one(xml):
    with pytest.raises(Unavailable):
        parse_queue(io.StringIO(xml), ["all.q"], UTC)


@needs_samples
def test_a_real_sites_queue_states():
    queue = sample("qstat-soge-queue-states.xml")
    assert [host.free_slots for host in queue.hosts.values()] == [1, 0, 0]
    assert [work.activity for work in queue.pending] == ["queued"] * 3 + ["held"]


@needs_samples
def test_a_real_sites_accounting():
    lines = [line.split(":") for line in (SAMPLES / "accounting-soge").read_text().splitlines()]
    jobs = [line for line in lines if len(line) > 44 and line[41] == "NONE"]
    records = list(records_after(SAMPLES / "accounting-soge", Cursor()))
    assert len(records) == len(jobs) > 900
    assert [bool(each.result.failure) for each in records] == [j[11:13] != ["0"] * 2 for j in jobs]


@pytest.mark.parametrize(
    ("line", "failure"),
    [
        (record(), None),
        (record(memory=0), None),  # a site that collects no usage
        (record(status=3), "exit status 3"),
        (record(failed=27, start=0), "its shell was not found"),
        (record(failed=1), "Grid Engine could not run it (failed 1)"),
        (record(37, 137, requests="-l h_rt=2,h_vmem=1G"), "killed at its limit h_rt=2"),
        (record(37, 137, requests="-l h_vmem=1G"), "killed at a limit (h_vmem=1G)"),
        (record(100, 137), "killed by signal 9"),
        (record(wall=0, memory=0), "it was deleted by force, so its end was never reported"),
    ],
)
def test_success_needs_both_fields_to_be_zero(accounting, line, failure):
    (found,) = accounting(line)
    assert found.result.failure == failure


def test_a_row_from_before_advance_reservations_has_two_fields_fewer(accounting):
    whole = record(requests="-l h_rt=1:0:0")
    old = whole.rsplit(":", 2)[0] + "\n"
    assert accounting(old) == accounting(whole) != []


def test_comments_slave_tasks_and_half_lines_are_no_records(accounting):
    assert len(accounting("# comment\n" + record(pe_task="1.host") + record() + record()[:20])) == 1


def test_an_unreadable_accounting_file_says_what_follows(tmp_path):
    with pytest.raises(Unavailable, match="jobs end as `unknown`"):
        list(records_after(tmp_path, Cursor()))


def test_a_missing_libdrmaa_says_how_to_get_it():
    grid = GridEngine(Settings(grid=Grid(drmaa_library="/nowhere/libdrmaa.so")))
    with pytest.raises(Unavailable, match=r"gridengine-drmaa1\.0.*grid\.drmaa_library"):
        grid.cancel(pwd.getpwuid(os.getuid()).pw_name, 1)


def test_the_service_never_loads_libdrmaa_itself():
    check = "import sys, gridburst.server, gridburst.cli.main; sys.exit('drmaa' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_tasks_are_counted_wherever_they_stand_in_a_row():
    more = "<full_job_name>job</full_job_name><tasks>1-10:2</tasks>"
    assert list(listing(pending=row("qw", more)).pending[0].tasks) == [1, 3, 5, 7, 9]


def test_a_processing_instruction_and_a_comment_are_passed_over():
    assert len(listing(pending=f"<?style x?><!-- <job_list> -->{row('qw')}").pending) == 1


def test_a_control_character_in_one_job_spoils_no_other():
    colour = "<predecessor_jobs_req>\x1b[31mred</predecessor_jobs_req>"
    other = row("qw").replace(">7<", ">8<")
    assert [work.job for work in listing(pending=row("hqw", colour) + other).pending] == [7, 8]


def test_an_unreadable_job_is_named_and_still_keeps_its_host_busy():
    queue = listing(instance("all.q@a", 2, 1, row("r", "<tasks>x</tasks>")))
    assert (queue.unreadable, [work.job for work in queue.work_on("a")]) == ({7}, [7])


@needs_samples
def test_open_cluster_schedulers_own_listing():
    name = "ocs-9.0.13/qstat-f-r.xml"
    queue, rows = sample(name), ElementTree.parse(SAMPLES / name).iter("JB_job_number")
    assert sorted(work.job for work in queue.all_work()) == sorted(int(row.text) for row in rows)
    assert queue.pending and not queue.unreadable
