"""What other Grid Engines print: recorded from Open Cluster Scheduler, and Univa's as published."""

from pathlib import Path

import pytest

from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.queue import Request
from gridburst.cluster.quotas import consumption
from gridburst.cluster.tasks import SINGLE
from gridburst.common.errors import Invalid, Unavailable
from gridburst.common.settings import LocalOnly, Settings
from gridburst.grid import changes
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.cell import Cell
from gridburst.grid.configuration import parse_complexes
from gridburst.grid.engine import GridEngine
from gridburst.grid.flavours import flavour_of
from gridburst.grid.hosts import Hosts
from gridburst.grid.reader import QueueReader
from gridburst.grid.script import Understood
from gridburst.jobs.status import Progress
from tests.grid.test_accounting_flavours import json_line
from tests.grid.test_reading import SAMPLES, needs_samples, sample

RECORDED = SAMPLES / "ocs-9.0.13"
UNIVAS_RERUN = "rerun re BOOL == NO NO 0 0 NO 0.000000 YES NO\n"


class Canned(Cell):
    """A cell that answers by `qconf`'s flag, and keeps the objects that it is given."""

    def __init__(self, answers):
        super().__init__(Settings().grid)
        self.answers, self.loaded = answers, []

    def run(self, *command, harmless=()):
        if command[1].startswith(("-A", "-M")):
            self.loaded.append(Path(command[2]).read_text())
        return self.answers.get(command[1], "")


@pytest.mark.parametrize(
    ("banner", "params", "file"),
    [
        ("SGE 8.1.9", "", "accounting"),
        ("GE 6.2u5", "", "accounting"),
        ("UGE 8.6.6", "", "accounting"),
        ("OCS 9.0.13 (120326-1105)", "", "accounting.jsonl"),
        ("GCS 9.1.0", "old_accounting=false", "accounting.jsonl"),
        ("OCS 9.0.13", "OLD_ACCOUNTING=TRUE", "accounting"),
    ],
)
def test_the_accounting_file_follows_the_version_and_the_cell(banner, params, file):
    answers = {"-help": f"{banner}\nusage: qconf", "-sconf": f"reporting_params x=1 {params}"}
    assert Canned(answers).accounting_file.name == file


def test_a_program_that_names_no_version_is_quoted():
    with pytest.raises(Unavailable, match="It begins: usage: qconf"):
        flavour_of("usage: qconf [options]")


@pytest.mark.parametrize(
    ("banner", "setting"),
    [
        ("UGE 8.5.4", "queue_sort_method"),
        ("UGE 8.6.6", "weight_queue_seqno"),
        ("AGE 2023.1.0 (8.8.0)", "weight_queue_seqno"),
    ],
)
def test_univa_is_given_its_own_fields(banner, setting):
    cell = Canned({"-help": banner, "-sc": UNIVAS_RERUN})
    assert (cell.flavour.is_tried, cell.flavour.sort_by_sequence[0]) == (False, setting)
    Hosts(cell, LocalOnly()).create({"ip-10-0-0-4": {"slots": 2}})
    assert "license_constraints NONE\nlicense_oversubscription NONE\n" in cell.loaded[-1]
    changes.Step("complex", ("flag", "flag", "BOOL", "==", "YES", "NO", "0", "0")).take(cell)
    assert cell.loaded[-1] == UNIVAS_RERUN + "flag flag BOOL == YES NO 0 0 NO 0.000000 YES NO\n"


@needs_samples
def test_a_verified_script_keeps_its_array_and_its_requests():
    understood = Understood.parse((RECORDED / "qsub-verify.txt").read_bytes(), "/home/ann")
    assert (understood.name, understood.tasks, understood.merged) == ("wide", "1-6:1", True)
    assert {"h_rt=600,h_vmem=1G", "smp range: 2", "2"} <= {*understood.placement.values()}


@needs_samples
def test_a_program_in_place_of_a_script_is_refused_without_a_job_type():
    report = (RECORDED / "qsub-verify.txt").read_bytes().replace(b" -j yes ", b" -b yes -j yes ")
    with pytest.raises(Invalid, match="names a program"):
        Understood.parse(report, "/home/ann")


@needs_samples
def test_a_limit_on_tasks_and_scoped_requests_are_read():
    details = QueueReader(None, Settings())._details_in((RECORDED / "qstat-j.txt").read_text())
    assert details.task_limit == 2
    requests = (work.request for work in sample("ocs-9.0.13/qstat-f-r.xml").pending)
    scoped = [(r.master_resources, r.slave_resources) for r in requests if r.slave_resources]
    assert scoped == [((("h_vmem", "2G"),), (("h_vmem", "500G"),))]


@pytest.mark.parametrize(
    ("consumable", "with_master", "slaves_alone"), [("YES", 4, 3), ("JOB", 2, None), ("HOST", 2, 1)]
)
def test_three_slots_consume_by_their_scope(consumable, with_master, slaves_alone):
    complexes = parse_complexes(f"gpu gpu RSMAP <= YES {consumable} 0 0\n")
    request = Request("ann", master_resources=(("gpu", "2"),), slave_resources=(("gpu", "1"),))
    config = ClusterConfig(complexes=complexes)
    drawn = [consumption(request, 3, config, whole).get("gpu") for whole in (True, False)]
    assert drawn == [with_master, slaves_alone]


@pytest.mark.parametrize(
    ("banner", "requests", "tight", "status", "state"),
    [
        ("OCS 9.0.13", "-l h_rt=60 -pe m* 4", "TRUE", 0, "unknown"),
        ("OCS 9.0.13", "-pe mpi 4", "TRUE", 1, "failed"),
        ("OCS 9.0.13", "-pe mpi 4", "FALSE", 0, "succeeded"),
        ("OCS 9.0.13", "-l h_rt=60", "TRUE", 0, "succeeded"),
        ("OCS 9.1.4", "-pe mpi 4", "TRUE", 0, "unknown"),
        ("OCS 9.1.5", "-pe mpi 4", "TRUE", 0, "succeeded"),
        ("SGE 8.1.9", "-pe mpi 4", "TRUE", 0, "succeeded"),
    ],
)
def test_a_status_that_accounting_zeroes_is_no_success(
    tmp_path, banner, requests, tight, status, state
):
    engine = GridEngine(Settings())
    engine._cell = Canned({"-help": banner, "-spl": "mpi", "-sp": f"control_slaves {tight}"})
    engine._cell.accounting_file = tmp_path / "accounting"
    engine._cell.accounting_file.write_text(json_line(requests=requests, status=status) + "\n")
    (record,) = engine.accounting_after(Cursor())
    assert Progress(SINGLE, {}, {0: record.result}, out_of_patience=True).of_job()[0] == state
