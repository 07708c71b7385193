"""The settings' names, types and defaults. `gridburst.config` reads them from a file."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from gridburst.common.billing import BudgetPeriod
from gridburst.common.fields import (
    Address,
    Dollars,
    Duration,
    Mailbox,
    Name,
    PositiveDuration,
    Section,
    UserOrGroup,
    WebAddress,
)
from gridburst.common.pools import Pool
from gridburst.common.units import (
    DAY,
    HOUR,
    MINUTE,
    Seconds,
    duration,
)

ON_EVERY_MACHINE = ("/dev/", "/bin/", "/usr/bin/")
ANYONE = "*"
"""The budget of each user, or each project, that has none of its own."""


class Scaling(Section):
    interval: PositiveDuration = MINUTE
    cron: str | None = None
    max_wait: Duration = 0
    retire_margin: Annotated[Duration, Field(ge=3)] = 5 * MINUTE
    outage_allowance: Duration = 2 * HOUR
    boot_time: PositiveDuration = 3 * MINUTE
    idle_time: Duration | None = None
    assumed_runtime: PositiveDuration | None = None
    join_deadline: PositiveDuration = 10 * MINUTE
    shadow: bool = False

    @property
    def longest_tick_gap(self) -> Seconds:
        """A longer gap is an outage. It allows for one missed tick, and for a tick's own time."""
        return 2 * self.interval + 30

    @property
    def worst_runtime(self) -> Seconds:
        """The time to set money aside for, if nothing limits a job's run."""
        return self.assumed_runtime or 3 * DAY

    @property
    def likely_runtime(self) -> Seconds:
        """The time that a job is taken to need, if nothing is known of it."""
        return self.assumed_runtime or 15 * MINUTE

    @property
    def patience_seconds(self) -> Seconds:
        """How long a job may wait before it must get a node, in order to keep `max_wait`."""
        return max(self.max_wait - self.boot_time - self.interval, 0)

    @property
    def idle_seconds(self) -> Seconds:
        """How long an idle per-second node waits for more work.

        Two minutes did best in `benchmarks/pipeline.py`, but a node that boots faster is cheaper
        to replace. Where new jobs are made to wait, it would not get them.
        """
        if self.idle_time is not None:
            return self.idle_time
        return 0 if self.patience_seconds else min(self.boot_time, 2 * MINUTE)

    @property
    def shutdown_seconds(self) -> Seconds:
        """A node powers off this long before the moment that it is paid up to."""
        return min(max(self.retire_margin // 5, 1), MINUTE)

    @property
    def closing_seconds(self) -> Seconds:
        """A node takes no more jobs this long before the moment that it is paid up to."""
        return 3 * self.shutdown_seconds

    @property
    def heartbeat_seconds(self) -> Seconds:
        """The time between heartbeats: short, so that a last-minute renewal still arrives."""
        return max(self.shutdown_seconds // 4, 1)

    def with_margin(self, margin: Seconds | None) -> Self:
        """Return these settings with the `retire_margin` that a node was launched with."""
        if margin in (None, self.retire_margin):
            return self
        return self.model_copy(update={"retire_margin": margin})


class ProjectBudget(Section):
    cap: Dollars
    owners: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # Unix groups, whose members' jobs without -P are the project's


class UserBudget(Section):
    cap: Dollars


class Budget(Section):
    cap: Dollars = Decimal(0)
    period: Annotated[BudgetPeriod, BeforeValidator(lambda word: str(word).lower())] = "month"
    approval_expiry: PositiveDuration = DAY
    traffic_alarm: Dollars = Decimal(25)
    projects: dict[str, ProjectBudget] = Field(default_factory=dict)
    users: dict[str, UserBudget] = Field(default_factory=dict)

    def of_project(self, name: str) -> ProjectBudget | None:
        return self.projects.get(name) or self.projects.get(ANYONE)


class Grid(Section):
    root: Path = Path("/var/lib/gridengine")
    cell: str = "default"
    qmaster_port: int = 6444
    execd_port: int = 6445
    drmaa_library: Path = Path("/usr/lib/gridengine-drmaa/lib/libdrmaa.so.1.0")
    queues: tuple[Name, ...] = Field(default=("all.q",), min_length=1)
    memory_resources: tuple[Name, ...] = (
        "h_vmem",
        "s_vmem",
        "mem_free",
        "mem_total",
        "virtual_free",
        "m_mem_free",
    )
    gpu_resource: Name = "gpu"
    timeout: PositiveDuration = 30
    accounting_wait: PositiveDuration = 3 * MINUTE

    def queues_of(self, pool: Pool) -> tuple[str, ...]:
        return pool.queues or self.queues


class Cloud(Section):
    cluster: Name = "gridburst"
    region: str | None = None
    image: str = ""
    subnets: tuple[str, ...] = ()
    security_groups: tuple[str, ...] = ()
    vpn_connection: str | None = None  # with both of its tunnels down, nothing is bought
    volume_price: Dollars = Decimal("0.10")  # per GB and month
    traffic_price: Dollars = Decimal("0.09")  # per GB that leaves AWS

    def image_of(self, pool: Pool) -> str:
        return pool.image or self.image

    def subnets_of(self, pool: Pool) -> tuple[str, ...]:
        return pool.subnets or self.subnets


class LocalOnly(Section):
    """Whose jobs never run on a cloud node."""

    users: tuple[UserOrGroup, ...] = ()
    projects: tuple[Name, ...] = ()


class OptIn(Section):
    """Whose jobs may have a node without `-l cloud`. If the table is left out, everyone's."""

    users: tuple[UserOrGroup, ...] = ()
    projects: tuple[Name, ...] = ()


class Jobs(Section):
    allow_root: bool = False
    max_requeues: int = Field(default=3, ge=0)
    qsub_retention: Duration = 30 * DAY


class Service(Section):
    listen: Address = "127.0.0.1:8642"
    node_listen: Address = "127.0.0.1:8643"
    node_address: Address | None = None  # what nodes dial, if that is not `node_listen`
    state_dir: Path = Path("~/.local/state/gridburst")
    database: str | None = None
    url: WebAddress | None = None  # by which people reach the dashboard
    # Longer than any budget period, whose balances are checked against the ledger.
    retention: Annotated[Duration, Field(ge=35 * DAY)] = 400 * DAY

    @property
    def dialled(self) -> str:
        return self.node_address or self.node_listen

    @property
    def link(self) -> str:
        return (self.url or f"http://{self.listen}").rstrip("/")


class Auth(Section):
    """How people are known without a token."""

    admins: tuple[UserOrGroup, ...] = ()
    munge: bool = True
    proxy_header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    proxy_secret: SecretStr = SecretStr("")

    @model_validator(mode="after")
    def _can_tell_the_proxy(self) -> Self:
        if self.proxy_header and len(self.proxy_secret) < 16:
            raise ValueError("a proxy_header needs a proxy_secret of at least 16 characters")
        return self


class Notify(Section):
    smtp: Address | None = None
    smtp_tls: Literal["starttls", "implicit", "off"] = "starttls"
    smtp_user: str | None = None
    smtp_password: SecretStr = SecretStr("")
    sender: Mailbox = "gridburst@localhost"
    admins: tuple[Mailbox, ...] = ()
    domain: Name | None = None  # a user with no address of their own is USER@DOMAIN
    addresses: dict[str, Mailbox] = Field(default_factory=dict)
    webhook: WebAddress | None = None
    webhook_secret: SecretStr = SecretStr("")

    @model_validator(mode="after")
    def _can_sign(self) -> Self:
        if self.webhook and len(self.webhook_secret) < 16:
            raise ValueError("a webhook needs a webhook_secret of at least 16 characters")
        return self


class Mount(Section):
    """A folder that nodes mount at boot, at the path that it has on the cluster."""

    path: str
    source: str
    type: Name = "nfs4"
    options: str = "hard,nosuid,nodev"

    @field_validator("path")
    @classmethod
    def _is_below_the_root(cls, path: str) -> str:
        names = [name for name in path.split("/") if name not in ("", ".")]
        if not path.startswith("/") or not names or ".." in names or "\0" in path:
            raise ValueError("write a full path below the root, such as /home")
        return "/" + "/".join(names)

    @field_validator("source", "options")
    @classmethod
    def _is_an_argument(cls, text: str) -> str:
        if not text or text.startswith("-") or not text.isprintable():
            raise ValueError("write it as in /etc/fstab")
        return text


class Nodes(Section):
    """What a node must find, and do, before it takes jobs."""

    required_users: tuple[str, ...] = ()
    boot_script: Annotated[str, Field(pattern=r"^/[^\x00]+$")] | None = None


class Market(Section):
    enabled: bool = False
    slot: PositiveDuration = HOUR
    horizon: PositiveDuration = DAY
    interval: PositiveDuration = 5 * MINUTE  # between forward rounds
    time_limit: PositiveDuration = 10
    grace: PositiveDuration = 2 * MINUTE  # for delivery, after a contract's start
    k: Decimal = Field(default=Decimal("0.5"), ge=0, le=1, decimal_places=6)

    @model_validator(mode="after")
    def _times_agree(self) -> Self:
        if not 2 <= self.horizon // self.slot <= 168:
            raise ValueError("the horizon must hold from 2 to 168 slots")
        if self.grace >= self.slot or self.interval > self.slot:
            raise ValueError("grace must be shorter than a slot, and interval no longer")
        return self


class Classifier(Section):
    registry: Path | None = None  # whose promoted model answers `POST /classify`


class Sandbox(Section):
    local_slots: int = Field(default=2, ge=0, le=1024)
    users: tuple[Name, ...] = ()
    boot_delay: Duration = 0
    grid_root: Path | None = None  # whose programs to run, instead of Debian's


class Simulation(Section):
    boot_time: PositiveDuration = 2 * MINUTE
    local_hosts: int = Field(default=1, ge=0, le=100_000)
    local_slots_per_host: int = Field(default=8, gt=0)
    seed: int = 0


class Settings(Section):
    scaling: Scaling = Scaling()
    budget: Budget = Budget()
    pool: tuple[Pool, ...] = ()
    mount: tuple[Mount, ...] = ()
    grid: Grid = Grid()
    cloud: Cloud = Cloud()
    local_only: LocalOnly = LocalOnly()
    opt_in: OptIn | None = None
    jobs: Jobs = Jobs()
    nodes: Nodes = Nodes()
    service: Service = Service()
    auth: Auth = Auth()
    notify: Notify = Notify()
    market: Market = Market()
    classifier: Classifier = Classifier()
    sandbox: Sandbox = Sandbox()
    simulation: Simulation = Simulation()

    @property
    def pools(self) -> tuple[Pool, ...]:
        """The pools. The file calls each ``[[pool]]``, as is usual for a list of TOML tables."""
        return self.pool

    @property
    def node_queues(self) -> set[str]:
        """The queues that some pool's nodes join."""
        own = {queue for pool in self.pools for queue in self.grid.queues_of(pool)}
        return own or set(self.grid.queues)

    @property
    def subnets(self) -> list[str]:
        """The site's subnets, and then those that only pools name."""
        own = (subnet for pool in self.pools for subnet in pool.subnets)
        return list(dict.fromkeys([*self.cloud.subnets, *own]))

    def priced_pools(self, prices: Mapping[str, Decimal]) -> list[Pool]:
        """Return the pools, with a looked-up price for each that has none of its own."""
        return [
            pool.model_copy(update={"price_per_hour": prices[pool.name]})
            if not pool.price_per_hour and pool.name in prices
            else pool
            for pool in self.pools
        ]

    def nodes_see(self, folder: str) -> bool:
        """Whether nodes mount this folder. True if unknown: no `[[mount]]`, or ``$HOME/x``."""
        known = re.split("[$~]", folder)[0]
        return not self.mount or any(
            PurePath(known).is_relative_to(each.path)
            or (known != folder and each.path.startswith(known))
            for each in self.mount
        )

    @model_validator(mode="after")
    def _pools_agree(self) -> Self:
        names = [pool.name for pool in self.pools]
        for pool in self.pools:
            if names.count(pool.name) > 1:
                raise ValueError(f"two pools are named {pool.name}; rename one")
            if 1 < pool.billing <= self.scaling.retire_margin:
                raise ValueError(
                    f"scaling.retire_margin ({duration(self.scaling.retire_margin)}) must be "
                    f"shorter than the billing period of pool {pool.name} "
                    f"({duration(pool.billing)})"
                )
        return self
