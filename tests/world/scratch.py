"""A database that serves one world after another, to be migrated and compiled for only once."""

import tempfile
from functools import cache
from multiprocessing.util import Finalize

from sqlalchemy import insert, text

from gridburst.common.settings import Service
from gridburst.store.columns import Row
from gridburst.store.database import Database
from gridburst.store.tables import SiteRow


def empty_database(url=None):
    """This process's own SQLite file, or the PostgreSQL database at `url`."""
    database = _open(url)
    restart = (
        "SELECT setval(oid::regclass, 1, false) FROM pg_class WHERE relkind = 'S'"
        if url
        else "DELETE FROM sqlite_sequence"
    )
    with database.engine.begin() as connection:
        for table in reversed(Row.metadata.sorted_tables):
            connection.execute(table.delete())
        connection.execute(text(restart))
        connection.execute(insert(SiteRow).values(id=1, installation="simulated"))
    return database


@cache
def _open(url):
    folder = tempfile.TemporaryDirectory(dir="/dev/shm")
    Finalize(None, folder.cleanup, exitpriority=0)  # a pool's workers skip `atexit`
    return Database(Service(state_dir=folder.name, database=url))
