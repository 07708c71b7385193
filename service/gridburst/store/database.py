"""Open the database, bring it up to date, and hand out transactions."""

import fcntl
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session

from gridburst.common.errors import Invalid, Unavailable
from gridburst.common.settings import Service
from gridburst.common.states import NodeState
from gridburst.common.units import Moment
from gridburst.store.tables import NodeRow, SiteRow

TIMEOUT_SECONDS = 20
# Parameters can hold a job's environment, so they stay out of error messages and logs.
_ENGINE: dict[str, Any] = {"hide_parameters": True, "max_overflow": 100}
_POSTGRES_OPTIONS = {
    "connect_timeout": TIMEOUT_SECONDS,
    "tcp_user_timeout": TIMEOUT_SECONDS * 1000,
    "options": f"-c statement_timeout={TIMEOUT_SECONDS}s -c tcp_keepalives_idle=30 "
    f"-c idle_in_transaction_session_timeout={3 * TIMEOUT_SECONDS}s",
}
_SITE = select(SiteRow)
_SITE_LOCKED = _SITE.with_for_update()
LIVE = NodeRow.state.in_(sorted(set(NodeState) - {NodeState.TERMINATED}))
_LIVE_NODES = select(NodeRow).where(LIVE).order_by(NodeRow.number)


class Database:
    def __init__(self, settings: Service, migrate: bool = True) -> None:
        try:
            url = make_url(_url(settings))
            self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
            if self._file:
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file.touch(mode=0o600)
                self.engine = create_engine(
                    url, connect_args={"timeout": TIMEOUT_SECONDS}, **_ENGINE
                )
                event.listen(self.engine, "connect", _configure_sqlite)
                event.listen(self.engine, "begin", _begin_sqlite)
            else:
                url = url.set(drivername="postgresql+psycopg")
                self.engine = create_engine(
                    url, connect_args=_POSTGRES_OPTIONS, pool_pre_ping=True, **_ENGINE
                )
        except ImportError as error:
            raise Invalid(
                "PostgreSQL needs psycopg. In Gridburst's checkout: pip install '.[postgres]'"
            ) from error
        except (ArgumentError, OSError) as error:
            raise Invalid(f"Cannot open the database: {error}. Check [service].") from error
        self._writer = self.engine.execution_options(writing=True)
        if migrate:
            self.migrate()

    @contextmanager
    def read(self) -> Iterator[Session]:
        with _available(), Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a write transaction. Writers take turns, so what one reads stays true."""
        with (
            _available(),
            Session(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            # Kept here because a session holds its rows only weakly.
            session.info["site"] = session.scalar(_SITE_LOCKED)
            yield session

    @contextmanager
    def lock(self, name: str, wait: bool) -> Iterator[bool]:
        """A lock across processes that ends with its holder. Yields whether it was had."""
        if self._file:
            with self._file.with_suffix(f".{name}-lock").open("a") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                except BlockingIOError:
                    yield False
                else:
                    yield True
            return
        key = zlib.crc32(f"gridburst {name}".encode())
        take = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
        with _available(), self.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.detach()  # really closed at the end, which is what frees the lock
            yield connection.scalar(select(take(key))) is not False

    def backup(self, target: Path) -> None:
        """Copy a consistent state of the database while the service runs."""
        if not self._file:
            raise Invalid("Back PostgreSQL up with pg_dump, which also works online.")
        try:
            target.touch(mode=0o600, exist_ok=False)
            with (
                closing(sqlite3.connect(self._file)) as live,
                closing(sqlite3.connect(target)) as copy,
            ):
                live.backup(copy)
        except (OSError, sqlite3.Error) as error:
            raise Invalid(f"Cannot write the backup: {error}. Choose another path.") from error

    def revision(self) -> str | None:
        with _available(), self.engine.connect() as connection:
            return MigrationContext.configure(connection).get_current_revision()

    def migrate(self, to: str = "head") -> None:
        config = _migrations()
        with self.lock("migration", wait=True), _available(), self._writer.begin() as connection:
            if not self._file:  # summing a long ledger takes its time
                connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, to)
            except CommandError as error:
                raise Invalid(f"A newer Gridburst wrote this database ({error}).") from error
            with Session(connection) as session:
                if to == "head" and not session.get(SiteRow, 1):
                    session.add(SiteRow(id=1, installation=secrets.token_hex(8)))
                    session.flush()


def is_created(settings: Service) -> bool:
    with suppress(ArgumentError):
        if (url := make_url(_url(settings))).get_backend_name() == "sqlite":
            return Path(url.database or "").exists()
    return True


def latest_revision() -> str | None:
    return ScriptDirectory.from_config(_migrations()).get_current_head()


def live_nodes(session: Session) -> Sequence[NodeRow]:
    return session.scalars(_LIVE_NODES).all()


def nodes_by_id(session: Session, ids: Sequence[str]) -> Sequence[NodeRow]:
    return session.scalars(select(NodeRow).where(NodeRow.id.in_(ids))).all()


def latest_settlement(session: Session) -> Moment:
    return session.scalar(select(func.max(NodeRow.settled_until)).where(LIVE)) or 0


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "gridburst.store:migrations")
    return config


def site_row(session: Session) -> SiteRow:
    return session.info.get("site") or session.scalars(_SITE).one()


def _url(settings: Service) -> str:
    return settings.database or f"sqlite:///{settings.state_dir.expanduser() / 'gridburst.db'}"


@contextmanager
def _available() -> Iterator[None]:
    try:
        yield
    except OperationalError as error:
        raise Unavailable(f"The database is unavailable: {error.orig}") from error


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `_begin_sqlite` opens transactions instead
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    writing = connection.get_execution_options().get("writing")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
