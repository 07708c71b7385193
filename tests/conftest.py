import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
from hypothesis import settings

from tests.world.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")

# Nothing in these tests may find a real account or metadata service, even by mistake.
for name in [name for name in os.environ if name.startswith(("AWS_", "GRIDBURST_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("postgres_in_trials") and "[postgres" in item.name:
            item.add_marker(pytest.mark.trial)


@pytest.fixture(scope="session")
def postgres_server():
    """A real PostgreSQL of our own, on a Unix socket. Yields the socket's folder."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    as_user = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if as_user:
            shutil.chown(folder, "nobody")

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **as_user)

        run("initdb", "--username=test", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C")
        run("pg_ctl", "-w", "-o", f"-k {folder} -c listen_addresses= -c fsync=off", "start")
        yield folder
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgres"])
def storage(request, tmp_path):
    """The `[service]` settings for an empty database."""
    if request.param == "sqlite":
        yield {"state_dir": str(tmp_path)}
        return
    folder, name = request.getfixturevalue("postgres_server"), f"db{uuid.uuid4().hex}"
    with psycopg.connect(host=folder, user="test", dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield {"database": f"postgresql://test@/{name}?host={folder}"}
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def new_world(storage):
    worlds = []

    def make(**options):
        worlds.append(World(storage, **options))
        return worlds[-1]

    yield make
    for world in worlds:
        assert world.violations == []
        world.database.engine.dispose()


@pytest.fixture
def world(new_world):
    return new_world()
