"""A reading takes several commands, and the queue can change between them."""

import pytest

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


@pytest.mark.parametrize(
    ("line", "is_off"),
    [
        ("stdout_path_list: NONE:NONE:logs/$JOB_ID.out", False),
        ("stdout_path_list: NONE:NONE:/dev/null", False),
        ("stdout_path_list: NONE:NONE:$HOME/out", False),
        ("stdout_path_list: NONE:local1:/scratch/out", False),
        ("shell_list: NONE:/bin/bash", False),
        ("stdout_path_list: NONE:NONE:/scratch/$JOB_ID.out", True),
        ("stderr_path_list: NONE:NONE:../../scratch/err", True),
        ("stdin_path_list: NONE:NONE:/data/in", True),
        ("shell_list: NONE:/opt/zsh", True),
    ],
)
def test_a_job_is_off_the_mounts_if_a_file_or_its_shell_is(line, is_off):
    settings = Settings(mount=[{"path": "/home", "source": "files:/home"}])
    details = reader.QueueReader(None, settings)._details_in(f"sge_o_home: /home/ann\n{line}\n")
    assert details.is_off_mounts == is_off
