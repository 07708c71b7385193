"""Databases for tests and benchmarks."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from multiprocessing.util import Finalize
from pathlib import Path

from sqlalchemy import insert, text

from gridburst.common.settings import Service
from gridburst.store.columns import Row
from gridburst.store.database import Database
from gridburst.store.tables import SiteRow


def empty_database(url=None):
    """This process's own SQLite file, or the PostgreSQL database at `url`.

    It serves one world after another, so that it is migrated only once.
    """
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


@contextmanager
def private_postgres(options=""):
    """Start a PostgreSQL on a Unix socket, and give its URL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    as_user = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if as_user:
            shutil.chown(folder, "nobody")

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **as_user)

        run("initdb", "--username=test", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C")
        run("pg_ctl", "-w", "-o", f"-k {folder} -c listen_addresses= {options}", "start")
        try:
            yield f"postgresql://test@/postgres?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
