import os

import pytest


@pytest.fixture
def programs(tmp_path):
    """Installs shell scripts in the folder that comes first on the daemon's PATH."""
    folder = tmp_path / "bin/lx-amd64"
    folder.mkdir(parents=True)

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        return folder

    return install


@pytest.fixture
def full_pipe():
    """The writing end of a pipe that nobody reads, like a stuck journal."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(2**22))
    os.set_blocking(writer, True)
    yield writer
    os.close(reader)
    os.close(writer)
