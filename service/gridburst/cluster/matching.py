"""Match a request against what hosts offer, as Grid Engine's scheduler would."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from gridburst.cluster.complexes import Complex, amount, how_many_fit, is_built_in, matches
from gridburst.cluster.configuration import (
    UNBORN_HOST,
    ClusterConfig,
    QueueConfig,
    QuotaContext,
)
from gridburst.cluster.host_types import HostType, PoolHostType
from gridburst.cluster.needs import Fit, Need, Shape, shapes_of
from gridburst.cluster.queue import Queue, Request, Work
from gridburst.cluster.quotas import ClusterLimits, Draw, Limit, consumption, quota_draws
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.common.pools import CLOUD, LOCAL_ONLY
from gridburst.common.settings import LocalOnly, OptIn, Settings

_UNDEFINED = Complex("==")
_RANKS = {Code.NOT_FOR_SPOT: 2, Code.QUEUE_CLOSED: 1, Code.SCARCE: -1, Code.OTHER_QUEUE: -2}


class Matcher:
    def __init__(
        self,
        queue: Queue,
        pools: Sequence[PoolHostType],
        settings: Settings,
        spot_users: frozenset[str],
    ) -> None:
        self.queues = settings.node_queues
        self.limits = ClusterLimits(queue)
        self._config = config = queue.config
        self._global = {**queue.global_values, **config.global_values}
        self.pools = sorted(pools, key=lambda each: each.pool.price_per_hour)
        self._common_queues = {
            q.name for each in pools if each.only_for is None for q in each.queues
        }
        self._local_only, self._opt_in = settings.local_only, settings.opt_in
        self._spot_users = spot_users
        self._forced = [name for name, each in config.complexes.items() if each.forced]
        self._matched = cache(self._match)
        self._known: dict[tuple[Request, bool], list[Need] | PendingReason] = {}

    def needs(self, request: Request, local_too: bool) -> list[Need] | PendingReason:
        """Return the ways to meet a request, one for each set of limits, or why there is none."""
        if not (needs := self._known.get((request, local_too))):
            if self._is_named(request, self._local_only) or _asks(request, LOCAL_ONLY):
                needs = because(Code.LOCAL_ONLY)
            elif not self._has_opted_in(request):
                needs = because(Code.NOT_OPTED_IN)
            else:
                whose = request._replace(owner="") if self._is_anybody(request.owner) else request
                needs = self._matched(whose, local_too)
            self._known[request, local_too] = needs
        return needs

    def _is_anybody(self, owner: str) -> bool:
        """Whether no rule singles this user out, so that a match for anybody can be reused."""
        config = self._config
        counted_apart = config.quota_sets or config.tasks_per_user
        return not (counted_apart or config.user_lists.get(owner) or owner in self._spot_users)

    def _match(self, request: Request, local_too: bool) -> list[Need] | PendingReason:
        needs, refusals = list[Need](), list[PendingReason]()
        for shape in shapes_of(request, self._config.environments):
            by_draws: dict[tuple[Draw, ...], dict[PoolHostType, Fit]] = defaultdict(dict)
            for host_type in self.pools:
                for fit in self._fits(request, shape, host_type):
                    if isinstance(fit, PendingReason):
                        refusals.append(fit)
                    elif refusal := self._pool_refusal(request, shape, host_type, fit):
                        refusals.append(refusal)
                    else:
                        draws = self._draws(request, shape, fit, host_type)
                        by_draws[draws].setdefault(host_type, fit)
            needs += [
                Need(request, shape, self._is_exclusive(request), draws, pools, local_too)
                for draws, pools in by_draws.items()
            ]
        # A refusal that can be lifted comes first, then that of the dearest pool, which is the
        # likeliest to have come close.
        last_resort = because(Code.NO_ENVIRONMENT if self.pools else Code.NO_POOL)
        return needs or max(
            reversed(refusals), key=lambda each: _RANKS.get(each.code, 0), default=last_resort
        )

    def _draws(self, request: Request, shape: Shape, fit: Fit, where: HostType) -> tuple[Draw, ...]:
        context = _context(request, shape, fit.queue, where)
        return self.limits.draws(request, context, shape.pieces * shape.slots)

    def fit(self, need: Need, host_type: HostType) -> Fit | None:
        if isinstance(host_type, PoolHostType):
            return need.pools.get(host_type)
        if need.local_too and host_type not in need.local_fits:
            fit = self._fit(need.request, need.shape, host_type)
            draws = self._draws(need.request, need.shape, fit, host_type) if fit else ()
            is_within = all(how_many_fit(each, self.limits.free(limit), 1) for limit, each in draws)
            need.local_fits[host_type] = fit if is_within else None
        return need.local_fits.get(host_type)

    def local_fit(self, request: Request, host_type: HostType) -> tuple[Shape, Fit] | None:
        """Match a request to a local host as if the host were empty."""
        config = self._config
        consumed = {name for name, each in config.complexes.items() if each.consumed_per}
        values = {
            name: "infinity" if name in consumed else v for name, v in host_type.values.items()
        }
        for shape in shapes_of(request, config.environments):
            if fit := self._fit(request, shape, replace(host_type, values=values)):
                return shape, fit._replace(most=1) if self._is_exclusive(request) else fit
        return None

    def taken_by(self, running: Iterable[Work], host_type: HostType) -> Iterator[Draw]:
        for work in running:
            request = work.request
            queue = next((q for q in host_type.queues if q.name == work.queue), host_type.queues[0])
            shape = Shape(1, request.slots, environment=request.environment)
            yield from self._takes(request, shape, queue, host_type)

    def is_taken_whole(self, running: Iterable[Work]) -> bool:
        return any(self._is_exclusive(work.request) for work in running)

    def _is_exclusive(self, request: Request) -> bool:
        complexes = self._config.complexes
        return any(
            complexes.get(name, _UNDEFINED).relation == "EXCL" and amount(value)
            for name, value in request.resources_of_any_slot
        )

    def _has_opted_in(self, request: Request) -> bool:
        return not self._opt_in or self._is_named(request, self._opt_in) or _asks(request, CLOUD)

    def _is_named(self, request: Request, listed: LocalOnly | OptIn) -> bool:
        names = {request.owner, self._config.unix_groups.get(request.owner)}
        return request.project in listed.projects or not names.isdisjoint(listed.users)

    def _pool_refusal(
        self, request: Request, shape: Shape, host_type: PoolHostType, fit: Fit
    ) -> PendingReason | None:
        """Return why we would not buy from a pool, though Grid Engine has no objection."""
        if host_type.only_for is not None:
            names_it = host_type.pool.queues and self._singles_out(request, fit.queue)
            asks = (_asks(request, name) for name in host_type.only_for)
            if not (names_it or any(asks)):
                return because(Code.SCARCE, pool=host_type.pool.name)
        if shape.pieces > fit.most * host_type.pool.max_nodes:
            return because(Code.TOO_LARGE)
        if host_type.pool.spot and request.owner not in self._spot_users:
            return because(Code.NOT_FOR_SPOT)
        return None

    def _singles_out(self, request: Request, queue: str) -> bool:
        """Whether one of the job's `-q` patterns fits this queue, and none of an ordinary pool."""
        patterns = (each.partition("@")[0] or "*" for each in request.queues)
        return any(
            matches(queue, each) and not any(matches(other, each) for other in self._common_queues)
            for each in patterns
        )

    def _fit(self, request: Request, shape: Shape, host_type: HostType) -> Fit | None:
        fits = self._fits(request, shape, host_type)
        return next((each for each in fits if isinstance(each, Fit)), None)

    def _fits(
        self, request: Request, shape: Shape, host_type: HostType
    ) -> Iterator[Fit | PendingReason]:
        """Yield the fit in each of the host's queues, or that queue's refusal."""
        for queue in host_type.queues:
            if _asks_for(request, queue, host_type, self._config):
                yield self._fit_in_queue(request, shape, queue, host_type)
            else:
                yield because(Code.OTHER_QUEUE)

    def _fit_in_queue(
        self, request: Request, shape: Shape, queue: QueueConfig, host_type: HostType
    ) -> Fit | PendingReason:
        if queue.closed_because:
            return because(Code.QUEUE_CLOSED, queue=queue.name, cause=queue.closed_because)
        if shape.slots > host_type.slots:
            return because(Code.TOO_LARGE)
        if refusal := self._barred(request, shape, queue) or self._unmet(request, queue, host_type):
            return refusal
        takes = self._takes(request, shape, queue, host_type)
        most = 1 if shape.one_per_host else host_type.slots // shape.slots
        for limit, each in takes:
            if not (most := how_many_fit(each, limit.capacity, most)):
                return because(Code.TOO_MUCH, resource=limit.name)
        return Fit(queue.name, takes, most)

    def _barred(self, request: Request, shape: Shape, queue: QueueConfig) -> PendingReason | None:
        gates = [queue.access, *self._config.global_access]
        if not (shape.environment or queue.takes_serial_jobs):
            return because(Code.OTHER_QUEUE)
        if shape.environment:
            if queue.environments is not None and shape.environment not in queue.environments:
                return because(Code.NO_ENVIRONMENT)
            gates.append(self._config.environments[shape.environment].access)
        lists = self._config.user_lists.get(request.owner, frozenset())
        admitted = all(gate.admits(lists, request.project) for gate in gates)
        return None if admitted else because(Code.NO_ACCESS)

    def _unmet(
        self, request: Request, queue: QueueConfig, host_type: HostType
    ) -> PendingReason | None:
        """Find an unmet request. It must hold at each level that has a value, and one must."""
        is_pool = isinstance(host_type, PoolHostType)
        own = {"qname": queue.name, "hostname": host_type.host}
        if isinstance(host_type, PoolHostType):
            own |= {"hostname": UNBORN_HOST, "arch": host_type.pool.arch}
        own |= host_type.values
        for name, wanted in request.resources_of_any_slot:
            resource = self._config.complexes.get(name, _UNDEFINED)
            # A global consumable is a limit of the cluster's, and is counted there.
            levels = [own, queue.values]
            levels += [] if resource.consumed_per else [self._global]
            values = [level[name] for level in levels if name in level]
            unlisted = (
                is_built_in(name) or name in self._global or not (is_pool or host_type.values)
            )
            if not (values or unlisted) or not all(resource.met_by(wanted, v) for v in values):
                return because(Code.LACKING, resource=name, value=wanted)
        for name in self._forced:
            is_asked = name in dict(request.resources_of_any_slot)
            if not is_asked and name in {**host_type.values, **queue.values}:
                return because(Code.UNASKED, resource=name)
        return None

    def _takes(
        self, request: Request, shape: Shape, queue: QueueConfig, host_type: HostType
    ) -> tuple[Draw, ...]:
        consumed = consumption(request, shape.slots, self._config, whole=shape.pieces == 1)
        pool_values = host_type.values if isinstance(host_type, PoolHostType) else None
        own = [
            Draw(Limit(name, capacity), each)
            for name, each in consumed.items()
            for level in (host_type.values, queue.values)
            if name != "slots" and name in level and (capacity := amount(level[name])) is not None
            if not _is_a_mere_limit(name, capacity, queue, level is pool_values)
        ]
        if host_type.shared_slots is not None:
            own.append(Draw(Limit("slots", host_type.shared_slots), shape.slots))
        context = _context(request, shape, queue.name, host_type)
        draws = {*own, *quota_draws(context, consumed, self._config, per_host=True)}
        return tuple(sorted(draw for draw in draws if draw.amount))


def _is_a_mere_limit(name: str, value: float, queue: QueueConfig, is_a_pools: bool) -> bool:
    """Whether a value is the queue's limit on each job. A local host's listing repeats those."""
    return name in queue.limits and not is_a_pools and value == amount(queue.values[name])


def _asks(request: Request, resource: str) -> bool:
    asked = request.resources_of_any_slot
    return any(name == resource and amount(value) != 0 for name, value in asked)


def _asks_for(
    request: Request, queue: QueueConfig, host_type: HostType, config: ClusterConfig
) -> bool:
    return not request.queues or any(
        matches(queue.name, pattern or "*") and (not hosts or config.is_host(host_type.host, hosts))
        for pattern, _, hosts in (each.partition("@") for each in request.queues)
    )


def _context(request: Request, shape: Shape, queue: str, host_type: HostType) -> QuotaContext:
    return QuotaContext(request.owner, request.project, shape.environment, queue, host_type.host)
