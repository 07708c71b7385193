"""Look at a database without creating or migrating it. An older service may be running on it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import MetaData

from gridburst.common.settings import Service
from gridburst.store.database import Database, is_created, latest_revision

ROWS_AT_ONCE = 10_000


@contextmanager
def look_at(settings: Service) -> Iterator[Database]:
    """Yield the database itself if it is up to date, and otherwise a migrated scratch copy."""
    with ExitStack() as stack:

        def opened(settings: Service) -> Database:
            database = Database(settings, migrate=False)
            stack.callback(database.engine.dispose)
            return database

        real = opened(settings) if is_created(settings) else None
        revision = real.revision() if real else None
        if real and revision == latest_revision():
            yield real
            return
        scratch = opened(Service(state_dir=Path(stack.enter_context(TemporaryDirectory()))))
        if real and revision:
            scratch.migrate(to=revision)
            _copy(real, scratch)
        scratch.migrate()
        yield scratch


def _copy(source: Database, target: Database) -> None:
    schema = MetaData()
    schema.reflect(target.engine, only=lambda name, _: name != "alembic_version")
    with source.engine.connect() as reader, target.engine.begin() as writer:
        if reader.dialect.name == "postgresql":
            reader.execution_options(isolation_level="REPEATABLE READ")
        for table in schema.sorted_tables:
            rows = reader.execute(table.select().execution_options(yield_per=ROWS_AT_ONCE))
            for some in rows.mappings().partitions():
                writer.execute(table.insert(), [dict(row) for row in some])
