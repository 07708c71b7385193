import os
import shutil
import sys

import pytest

from tests.machines import disks


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith("tests/machines/"):
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """A folder for the disks, which are too big to leave behind."""
    if os.getuid() or not shutil.which("debootstrap") or sys.version_info[:2] != (3, 11):
        pytest.fail("this needs root, and Python 3.11 as in the image. Run `make test-machines`")
    folder = tmp_path_factory.mktemp("disks")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def upload(workshop):
    return disks.gather(workshop / "upload")


@pytest.fixture(scope="session")
def debian(workshop, upload):
    return disks.bootable(workshop / "debian", upload)


@pytest.fixture(scope="session")
def node_disk(workshop, debian):
    return disks.node_disk(debian, workshop / "node")
