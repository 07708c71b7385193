"""A reading takes several commands, and the queue can change between them."""

from gridburst.cluster.configuration import ClusterConfig
from gridburst.cluster.queue import Activity
from gridburst.common.settings import Settings
from gridburst.grid import reader
from gridburst.grid.cell import Cell
from tests.grid.test_reading import row


class HeldAfterTheListing(Cell):
    def run(self, *command, harmless=()):
        if "-xml" in command:
            return f"<job_info><queue_info/><job_info>{row('qw')}</job_info></job_info>"
        return {"-j": "job_number: 7\n"}.get(command[1], "  7 0.5 job" if "hu" in command else "")


def test_a_job_held_and_moved_out_of_its_reservation_during_a_reading_is_held(monkeypatch):
    monkeypatch.setattr(reader, "read_configuration", lambda *_: ClusterConfig())
    settings = Settings()
    (work,) = reader.QueueReader(HeldAfterTheListing(settings.grid), settings).read(()).pending
    assert work.activity is Activity.HELD
