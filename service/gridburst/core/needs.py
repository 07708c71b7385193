"""Match a request against what hosts offer, as Grid Engine's scheduler would."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from gridburst.core import verdicts
from gridburst.core.limits import ClusterLimits, Draw, Limit, consumption, quota_draws
from gridburst.core.platforms import Platform, PoolPlatform
from gridburst.core.queue import Queue, Request, Work
from gridburst.core.resources import LOCAL_ONLY, Complex, amount, how_many_fit, is_built_in, matches
from gridburst.core.rules import UNBORN_HOST, Environment, QueueRules, Rules, Seat
from gridburst.core.settings import LocalOnly
from gridburst.core.verdicts import Verdict

_UNDEFINED = Complex("==")


class Shape(NamedTuple):
    """One task needs `pieces` pieces of `slots` slots, each piece on a single host."""

    pieces: int
    slots: int
    one_per_host: bool = False
    environment: str | None = None


class Fit(NamedTuple):
    """How a piece sits on a platform."""

    queue: str
    takes: tuple[Draw, ...]  # beside its slots
    most: int  # pieces on an empty host


@dataclass(eq=False)
class Need:
    """One way in which a request can be met on cloud nodes."""

    request: Request
    shape: Shape
    exclusive: bool
    draws: tuple[Draw, ...]  # on the cluster's limits, by each task
    pools: Mapping[PoolPlatform, Fit]
    local_too: bool
    local_fits: dict[Platform, Fit | None] = field(default_factory=dict)

    @cached_property
    def most_per_node(self) -> int:
        return max(fit.most for fit in self.pools.values())


class Matcher:
    def __init__(
        self,
        queue: Queue,
        pools: Sequence[PoolPlatform],
        local_only: LocalOnly,
        spot_users: frozenset[str],
        queues: Collection[str],
    ) -> None:
        self.queues = queues  # that nodes join
        self.limits = ClusterLimits(queue)
        self._rules = rules = queue.rules
        self._global = {**queue.global_values, **rules.global_values}
        self.pools = sorted(pools, key=lambda each: each.pool.price_per_hour)
        self._local_only = local_only
        self._spot_users = spot_users
        self._forced = [name for name, each in rules.complexes.items() if each.forced]
        self._known: dict[tuple[Request, bool], list[Need] | Verdict] = {}

    def needs(self, request: Request, local_too: bool) -> list[Need] | Verdict:
        """The alternatives, which differ in what they draw on; or why there is none."""
        if not (needs := self._known.get((request, local_too))):
            if self._stays_local(request):
                needs = verdicts.LOCAL_ONLY
            elif request.owner and self._is_anybody(request.owner):
                needs = self.needs(request._replace(owner=""), local_too)
            else:
                needs = self._match(request, local_too)
            self._known[request, local_too] = needs
        return needs

    def _is_anybody(self, owner: str) -> bool:
        """Whether no rule tells this user from others, whose requests can then share the work."""
        rules = self._rules
        counted_apart = rules.quota_sets or rules.tasks_per_user
        return not (counted_apart or rules.user_lists.get(owner) or owner in self._spot_users)

    def _match(self, request: Request, local_too: bool) -> list[Need] | Verdict:
        needs, refusals = [], [verdicts.NO_ENVIRONMENT if self.pools else verdicts.NO_POOL]
        for shape in _shapes(request, self._rules.environments):
            by_draws: dict[tuple[Draw, ...], dict[PoolPlatform, Fit]] = defaultdict(dict)
            for platform in self.pools:
                fit = self._fit_in_pool(request, shape, platform)
                if isinstance(fit, Verdict):
                    refusals.append(fit)
                    continue
                seat = _seat(request, shape, fit.queue, platform)
                draws = self.limits.draws(request, seat, shape.pieces * shape.slots)
                by_draws[draws][platform] = fit
            needs += [
                Need(request, shape, self._is_exclusive(request), draws, pools, local_too)
                for draws, pools in by_draws.items()
            ]
        # The dearest pool is the likeliest to have come close, and so to name the real cause.
        return needs or (
            verdicts.NOT_FOR_SPOT if verdicts.NOT_FOR_SPOT in refusals else refusals[-1]
        )

    def fit(self, need: Need, platform: Platform) -> Fit | None:
        if isinstance(platform, PoolPlatform):
            return need.pools.get(platform)
        if need.local_too and platform not in need.local_fits:
            fit = self._fit(need.request, need.shape, platform)
            need.local_fits[platform] = fit if isinstance(fit, Fit) else None
        return need.local_fits.get(platform)

    def local_fit(self, request: Request, platform: Platform) -> tuple[Shape, Fit] | None:
        """For a forecast, so on the host as it will be once its present jobs have gone."""
        rules = self._rules
        consumed = {name for name, each in rules.complexes.items() if each.consumed_per}
        values = {
            name: "infinity" if name in consumed else v for name, v in platform.values.items()
        }
        for shape in _shapes(request, rules.environments):
            if isinstance(fit := self._fit(request, shape, replace(platform, values=values)), Fit):
                return shape, fit._replace(most=1) if self._is_exclusive(request) else fit
        return None

    def taken_by(self, running: Iterable[Work], platform: Platform) -> Iterator[Draw]:
        for work in running:
            request = work.request
            queue = next((q for q in platform.queues if q.name == work.queue), platform.queues[0])
            shape = Shape(1, request.slots, environment=request.environment)
            yield from self._takes(request, shape, queue, platform)

    def is_taken_whole(self, running: Iterable[Work]) -> bool:
        return any(self._is_exclusive(work.request) for work in running)

    def _is_exclusive(self, request: Request) -> bool:
        complexes = self._rules.complexes
        return any(
            complexes.get(name, _UNDEFINED).relation == "EXCL" and amount(value)
            for name, value in request.resources
        )

    def _stays_local(self, request: Request) -> bool:
        names = {request.owner, self._rules.unix_groups.get(request.owner)}
        return (
            request.project in self._local_only.projects
            or not names.isdisjoint(self._local_only.users)
            or any(name == LOCAL_ONLY and amount(value) for name, value in request.resources)
        )

    def _fit_in_pool(self, request: Request, shape: Shape, platform: PoolPlatform) -> Fit | Verdict:
        fit = self._fit(request, shape, platform)
        if isinstance(fit, Verdict):
            return fit
        if shape.pieces > fit.most * platform.pool.max_nodes:
            return verdicts.TOO_LARGE
        if platform.pool.spot and request.owner not in self._spot_users:
            return verdicts.NOT_FOR_SPOT
        return fit

    def _fit(self, request: Request, shape: Shape, platform: Platform) -> Fit | Verdict:
        """In the first queue that takes it; else the refusal of a queue that it may use."""
        refusal = verdicts.OTHER_QUEUE
        for queue in platform.queues:
            if _asks_for(request, queue, platform, self._rules):
                fit = self._fit_in_queue(request, shape, queue, platform)
                if isinstance(fit, Fit):
                    return fit
                refusal = fit
        return refusal

    def _fit_in_queue(
        self, request: Request, shape: Shape, queue: QueueRules, platform: Platform
    ) -> Fit | Verdict:
        if queue.closed_because:
            return verdicts.queue_closed(queue.name, queue.closed_because)
        if shape.slots > platform.slots:
            return verdicts.TOO_LARGE
        if refusal := self._barred(request, shape, queue) or self._unmet(request, queue, platform):
            return refusal
        takes = self._takes(request, shape, queue, platform)
        most = 1 if shape.one_per_host else platform.slots // shape.slots
        for limit, each in takes:
            if not (most := how_many_fit(each, limit.capacity, most)):
                return verdicts.too_much(limit.name)
        return Fit(queue.name, takes, most)

    def _barred(self, request: Request, shape: Shape, queue: QueueRules) -> Verdict | None:
        gates = [queue.access, *self._rules.global_access]
        if shape.environment:
            if queue.environments is not None and shape.environment not in queue.environments:
                return verdicts.NO_ENVIRONMENT
            gates.append(self._rules.environments[shape.environment].access)
        lists = self._rules.user_lists.get(request.owner, frozenset())
        admitted = all(gate.admits(lists, request.project) for gate in gates)
        return None if admitted else verdicts.NO_ACCESS

    def _unmet(self, request: Request, queue: QueueRules, platform: Platform) -> Verdict | None:
        """A request must hold at each level that has a value, and some level must have one."""
        is_pool = isinstance(platform, PoolPlatform)
        implied = {"qname": queue.name, "hostname": UNBORN_HOST if is_pool else platform.host}
        for name, wanted in request.resources:
            resource = self._rules.complexes.get(name, _UNDEFINED)
            # A global consumable is a limit of the cluster's, and is counted there.
            levels = [platform.values, queue.values, implied]
            levels += [] if resource.consumed_per else [self._global]
            values = [level[name] for level in levels if name in level]
            unlisted = is_built_in(name) or name in self._global or not (is_pool or platform.values)
            if not (values or unlisted) or not all(resource.met_by(wanted, v) for v in values):
                return verdicts.lacking(name, wanted)
        for name in self._forced:
            if name not in dict(request.resources) and name in {**platform.values, **queue.values}:
                return verdicts.unasked(name)
        return None

    def _takes(
        self, request: Request, shape: Shape, queue: QueueRules, platform: Platform
    ) -> tuple[Draw, ...]:
        consumed = consumption(request, shape.slots, self._rules, whole=shape.pieces == 1)
        own = [
            Draw(Limit(name, capacity), each)
            for name, each in consumed.items()
            for level in (platform.values, queue.values)
            if name != "slots" and name in level and (capacity := amount(level[name])) is not None
        ]
        seat = _seat(request, shape, queue.name, platform)
        draws = {*own, *quota_draws(seat, consumed, self._rules, per_host=True)}
        return tuple(sorted(draw for draw in draws if draw.amount))


def _shapes(request: Request, environments: Mapping[str, Environment]) -> Iterator[Shape]:
    """The least that lets the job start, in each parallel environment that it names."""
    if request.environment is None:
        yield Shape(1, request.slots)
        return
    for name, environment in environments.items():
        if not matches(name, request.environment):
            continue
        rule = environment.allocation_rule
        if rule == "$pe_slots":
            yield Shape(1, request.slots, environment=name)
        elif not rule.isdecimal():  # $fill_up or $round_robin
            yield Shape(request.slots, 1, environment=name)
        elif share := int(rule):
            hosts = -(-request.slots // share)
            if hosts * share <= max(request.slots, request.most_slots):
                yield Shape(hosts, share, one_per_host=True, environment=name)


def _asks_for(request: Request, queue: QueueRules, platform: Platform, rules: Rules) -> bool:
    return not request.queues or any(
        matches(queue.name, pattern or "*") and (not hosts or rules.is_host(platform.host, hosts))
        for pattern, _, hosts in (each.partition("@") for each in request.queues)
    )


def _seat(request: Request, shape: Shape, queue: str, platform: Platform) -> Seat:
    return Seat(request.owner, request.project, shape.environment, queue, platform.host)
