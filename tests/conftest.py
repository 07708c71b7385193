import gc
import os

import pytest
from hypothesis import settings

from tests.world.scratch import empty_database, private_postgres
from tests.world.world import World

gc.set_threshold(20_000)  # as the `gridburst` command does; the default wastes CPU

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


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Mark PostgreSQL variants as slow unless their SQL matters, and put long tests first."""
    for item in items:
        if _database_of(item) == "postgres" and not item.get_closest_marker("sql_matters"):
            item.add_marker(pytest.mark.slow)
    items.sort(key=_expected_seconds, reverse=True)


def _database_of(item):
    return item.callspec.params.get("database") if hasattr(item, "callspec") else None


def _expected_seconds(item):
    marker = item.get_closest_marker("lasts")
    return marker.args[0] if marker else 0


@pytest.fixture(scope="session")
def postgres_url():
    with private_postgres("-c fsync=off") as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    is_postgres = request.param == "postgres"
    return empty_database(request.getfixturevalue("postgres_url") if is_postgres else None)


@pytest.fixture
def new_world(database, tmp_path):
    worlds = []

    def make(**options):
        worlds.append(World({"state_dir": str(tmp_path)}, database=database, **options))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()
    assert [violation for world in worlds for violation in world.violations] == []


@pytest.fixture
def world(new_world):
    return new_world()


@pytest.fixture(scope="session")
def as_root():
    if os.getuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs root")
