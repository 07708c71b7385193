"""The parts that every operation works with."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gridburst.clock import Clock
from gridburst.cloud.ec2 import EC2
from gridburst.cloud.price_list import PriceList
from gridburst.common.errors import Invalid
from gridburst.common.settings import Settings
from gridburst.grid.engine import GridEngine
from gridburst.grid.helpers import unix_account
from gridburst.grid.history import AccountingHistory
from gridburst.store.database import Database, latest_settlement, site_row
from gridburst.store.looking import look_at


@dataclass(eq=False)
class Site:
    settings: Settings
    database: Database
    grid: GridEngine
    cloud: EC2
    clock: Clock
    request_tick: Callable[[], None] = lambda: None
    settings_file: Path | None = None

    def __post_init__(self) -> None:
        self.history = AccountingHistory(self.grid)
        self.prices = PriceList(self.cloud, self.settings.pools)

    @classmethod
    def open(cls, settings: Settings) -> Self:
        if not settings.scaling.shadow:
            check_settings(settings)
        return cls._on(Database(settings.service), settings)

    @classmethod
    @contextmanager
    def visit(cls, settings: Settings) -> Iterator[Self]:
        """Open the site for reading. This needs no image or listener, and changes no database."""
        with look_at(settings.service) as database, closing(cls._on(database, settings)) as site:
            yield site

    @classmethod
    def _on(cls, database: Database, settings: Settings) -> Self:
        with database.read() as session:
            cloud = EC2(settings.cloud, site_row(session).installation)
            clock = Clock(not_before=latest_settlement(session))
        return cls(settings, database, GridEngine(settings), cloud, clock)

    def configure(self, settings: Settings) -> None:
        """Take up new settings for the same database, cell and region."""
        self.grid.configure(settings)
        self.cloud.configure(settings.cloud)
        if (settings.pools, settings.cloud) != (self.settings.pools, self.settings.cloud):
            self.prices = PriceList(self.cloud, settings.pools)
        self.settings = settings

    def close(self) -> None:
        self.grid.close()
        self.database.engine.dispose()


def check_settings(settings: Settings) -> None:
    cloud = settings.cloud
    if not all(cloud.image_of(pool) and cloud.subnets_of(pool) for pool in settings.pools):
        raise Invalid("Nodes need cloud.image and cloud.subnets. Set them, or try the sandbox.")
    if settings.pools and settings.service.dialled.startswith(("127.", "0.0.0.0", "localhost")):
        raise Invalid("Set service.node_listen to an address of this host that nodes can reach.")
    for user in settings.nodes.required_users:
        unix_account(user)
