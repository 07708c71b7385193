"""The settings' names, types and defaults. `gridburst.config` reads them from a file."""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from gridburst.common.billing import BudgetPeriod, Meter
from gridburst.common.calendars import is_during
from gridburst.common.units import (
    DAY,
    HOUR,
    MINUTE,
    Moment,
    Seconds,
    duration,
    micros,
    parse_duration,
)

LOCAL_ONLY = "local_only"
"""True for the cluster and false on every node, so `-l local_only` keeps a job at home."""
UNFUNDED = "gridburst_unfunded"
"""The same, for Gridburst to add to a waiting job that must not take a funded job's node."""
ORDINARY = "gridburst_ordinary"
"""The same, but false only in pools with scarce resources, and for a job that asks for none."""
CLOUD = "cloud"
"""True everywhere. Under `[opt_in]`, `-l cloud` lets a job have a node."""
ON_EVERY_MACHINE = ("/dev/", "/bin/", "/usr/bin/")
ANYONE = "*"
"""The budget of each user, or each project, that has none of its own."""


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _billing_seconds(value: Any) -> Seconds:
    named = {"per-second": 1, "hourly": HOUR}
    try:
        return named.get(str(value).lower()) or parse_duration(str(value))
    except ValueError:
        raise ValueError('write "per-second", "hourly" or a duration such as "40s"') from None


def _resource_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


def _with_a_fixed_price(instance_type: str) -> str:
    if instance_type[:1] == "t" and instance_type[1:2].isdigit():
        raise ValueError("T types can bill CPU credits beyond any cap; choose a C, M or R type")
    return instance_type


def _architecture(instance_type: str) -> str:
    return "lx-arm64" if re.match(r"a1\.|[a-z]+\d+g", instance_type) else "lx-amd64"


Duration = Annotated[Seconds, BeforeValidator(_seconds), Field(ge=0, le=366 * DAY)]
PositiveDuration = Annotated[Duration, Field(gt=0)]
Dollars = Annotated[Decimal, Field(ge=0, le=10**9)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=64)]
ResourceValue = Annotated[str, BeforeValidator(_resource_text), Field(pattern=r"^[\w.:+-]+$")]
UserOrGroup = Annotated[str, Field(pattern=r"^@?[\w.$-]+$")]
Address = Annotated[str, Field(pattern=r"^[\w.-]+:\d{1,5}$")]
Mailbox = Annotated[str, Field(pattern=r"^[\w.+'=-]+@[\w.-]+$")]
InstanceType = Annotated[str, AfterValidator(_with_a_fixed_price)]
WebAddress = Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Warm(Section):
    """Nodes that are kept running for part of each week."""

    nodes: int = Field(gt=0)
    during: str = "mon-sun"

    @field_validator("during")
    @classmethod
    def _is_a_week(cls, during: str) -> str:
        day, hour = "(mon|tue|wed|thu|fri|sat|sun)", r"([01]?\d|2[0-4])(:[0-5]\d)?"
        days, hours = f"{day}(-{day})?(,{day}(-{day})?)*", f"{hour}-{hour}(,{hour}-{hour})*"
        entries = during.lower().split() or [""]
        if not all(re.fullmatch(f"{days}|({days}=)?{hours}", each) for each in entries):
            raise ValueError("write days, hours or both, as in mon-fri=8-18")
        return during


class Pool(Section):
    """A kind of node that may be bought."""

    name: Name
    instance_type: InstanceType
    fallback_types: tuple[InstanceType, ...] = Field(default=(), max_length=8)
    slots: int = Field(default=0, gt=0)  # zero until `cloud.instance_types` has looked it up
    memory: ByteSize | None = None
    gpus: int | None = Field(default=None, ge=0)
    resources: dict[Name, ResourceValue] = {}
    only_for: tuple[Name, ...] | None = None  # see `cluster.host_types`
    # Where these are left out, the site's apply.
    queues: tuple[Name, ...] = ()
    image: str = ""
    subnets: tuple[str, ...] = ()
    security_groups: tuple[str, ...] = ()
    root_volume: ByteSize | None = Field(default=None, le=16 * 2**40)
    warm: tuple[Warm, ...] = ()
    # Zero cannot be written. It stands for a price that is yet to be looked up.
    price_per_hour: Decimal = Field(default=Decimal(0), gt=0, le=10_000, decimal_places=6)
    billing: Annotated[Seconds, BeforeValidator(_billing_seconds), Field(gt=0, le=DAY)] = 1
    max_nodes: int = Field(default=100, ge=0)
    spot: bool = False
    spot_lifetime: PositiveDuration = 200 * HOUR  # the mean time to an interruption

    @field_validator("resources")
    @classmethod
    def _are_not_ours_to_set(cls, resources: dict[str, str]) -> dict[str, str]:
        if ours := sorted(resources.keys() & {"slots", LOCAL_ONLY, UNFUNDED, ORDINARY}):
            raise ValueError(f"Gridburst sets {ours[0]} itself; leave it out")
        return resources

    @model_validator(mode="after")
    def _types_share_an_image(self) -> Self:
        if other := [each for each in self.fallback_types if _architecture(each) != self.arch]:
            raise ValueError(f"{other[0]} has another architecture than {self.instance_type}")
        return self

    @property
    def instance_types(self) -> tuple[str, ...]:
        return self.instance_type, *self.fallback_types

    @property
    def arch(self) -> str:
        """The `arch` that its nodes report to Grid Engine."""
        return _architecture(self.instance_type)

    def warm_nodes(self, moment: datetime) -> int:
        return max((each.nodes for each in self.warm if is_during(each.during, moment)), default=0)

    def meter(self, started_at: Moment) -> Meter:
        return Meter(micros(self.price_per_hour), self.billing, started_at)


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

        By default it waits for as long as replacing it would be billed. Where new jobs are made
        to wait, it would not get them.
        """
        if self.idle_time is not None:
            return self.idle_time
        return 0 if self.patience_seconds else self.boot_time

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
    projects: dict[str, ProjectBudget] = {}
    users: dict[str, UserBudget] = {}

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


class Service(Section):
    listen: Address = "127.0.0.1:8642"
    node_listen: Address = "127.0.0.1:8643"
    node_address: Address | None = None  # what nodes dial, if that is not `node_listen`
    state_dir: Path = Path("~/.local/state/gridburst")
    database: str | None = None
    url: WebAddress | None = None  # by which people reach the dashboard

    @property
    def link(self) -> str:
        return (self.url or f"http://{self.listen}").rstrip("/")


class Notify(Section):
    smtp: Address | None = None
    smtp_tls: Literal["starttls", "implicit", "off"] = "starttls"
    smtp_user: str | None = None
    smtp_password: SecretStr = SecretStr("")
    sender: Mailbox = "gridburst@localhost"
    admins: tuple[Mailbox, ...] = ()
    domain: Name | None = None  # a user with no address of their own is USER@DOMAIN
    addresses: dict[str, Mailbox] = {}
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
