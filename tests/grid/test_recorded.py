"""The parsers, on what two releases of Open Cluster Scheduler printed in the sandbox.

Each was given the same jobs, on one host of four slots. Jobs 1 to 5 have ended, 6 is in Eqw, 7
runs, and 8 to 11 wait.
"""

from pathlib import Path

import pytest

from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.queue import Activity, Request
from gridburst.common.settings import Settings
from gridburst.grid import qstat
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.cell import Cell
from gridburst.grid.configuration import parse_complexes, parse_queue_rules
from gridburst.grid.engine import GridEngine
from gridburst.grid.reader import QueueReader
from gridburst.grid.script import Understood

RECORDED = Path(__file__).parent / "recorded"
FILES = {
    qstat.COMMAND: "qstat-f-r.xml",
    ("qstat", "-j", "6"): "qstat-j-error.txt",
    ("qstat", "-j", "8"): "qstat-j.txt",
    ("qconf", "-help"): "qconf-help.txt",
    ("qconf", "-sc"): "qconf-sc.txt",
    ("qconf", "-sp", "mpi"): "qconf-sp.txt",
    ("qconf", "-sq", "all.q"): "qconf-sq.txt",
    ("qconf", "-ssconf"): "qconf-ssconf.txt",
}


class Recording(Cell):
    def __init__(self, folder):
        super().__init__(Settings().grid)
        self.folder, self.accounting_file = folder, folder / "accounting.jsonl"

    def run(self, *command, harmless=()):
        return "mpi" if command[1] == "-spl" else (self.folder / FILES[command]).read_text()


@pytest.fixture(params=["ocs-9.0.13", "ocs-9.1.4"])
def cell(request):
    return Recording(RECORDED / request.param)


@pytest.fixture
def engine(cell):
    engine = GridEngine(Settings())
    engine._cell = cell
    engine.configure(Settings())
    return engine


def test_the_flavour_fits_the_cells_objects(cell):
    assert cell.flavour.is_tried
    assert cell.flavour.environment_fields.keys() <= cell.show("-sp", "mpi").keys()
    assert cell.flavour.sort_by_sequence[0] in cell.show("-ssconf")


def test_the_configuration(cell):
    complexes = parse_complexes(cell.run("qconf", "-sc"))
    assert (complexes["arch"].shortcut, complexes["h_vmem"].consumed_per) == ("a", None)
    rules = parse_queue_rules(cell.show("-sq", "all.q"), "local1", ClusterConfig(), {})
    assert (rules.environments, rules.takes_serial_jobs) == ({"smp", "mpi"}, True)
    assert rules.values["h_rt"] == "INFINITY"


def test_the_listing(engine):
    queue = engine.read_listing()
    host, waiting = queue.hosts["local1"], {work.job: work for work in queue.pending}
    assert (host.free_slots, host.reachable, host.values["arch"]) == (0, True, "lx-amd64")
    assert [(work.job, work.request.slots) for work in host.work] == [(7, 4)]
    assert not queue.unreadable
    assert {job: work.activity for job, work in waiting.items()} == {
        6: Activity.ERROR,
        **dict.fromkeys((8, 9, 11), Activity.QUEUED),
        10: Activity.HELD,
    }
    assert list(waiting[8].tasks) == [1, 2, 3, 4, 5, 6]
    assert waiting[9].request == Request(
        "root",
        slots=4,
        most_slots=8,
        time_limit=60,
        environment="mpi",
        queues=("all.q",),
        resources=(("h_rt", "60"),),
        master_resources=(("h_vmem", "2G"),),
        slave_resources=(("h_vmem", "500G"),),
    )


def test_a_jobs_details(cell, engine):
    (details,) = QueueReader(cell, Settings())._read_details([8]).values()
    assert (details.task_limit, details.rerun, details.in_reservation) == (2, True, False)
    assert engine.error_reason(6).startswith('can\'t open output file "/no/such/file"')


def test_a_verified_script(cell):
    understood = Understood.parse((cell.folder / "qsub-verify.txt").read_bytes(), "/home/ann")
    assert (understood.name, understood.tasks, understood.task_limit) == ("wide", "1-6:1", 2)
    assert (understood.directory, understood.shell) == ("/run/work", "/bin/bash")
    request = understood.request("ann", {})
    assert (request.environment, request.slots, request.time_limit) == ("smp", 2, 600)


def test_the_accounting_file(engine):
    records = list(engine.accounting_after(Cursor()))
    assert {each.name: (each.result.failure, each.result.exit_status) for each in records} == {
        "good": (None, 0),
        "bad": ("exit status 3", 3),
        "slow": ("killed at its limit h_rt=2", 137),
        "tight": (None, None),  # it exited with 3, and its record says 0
        "array": (None, 0),
        "broken": ("its input or output file could not be opened", None),
    }
    assert [each.task for each in records if each.name == "array"] == [2, 4]
