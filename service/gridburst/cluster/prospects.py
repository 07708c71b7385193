"""Tell a job that no node can run whether any local host ever could."""

import re
from dataclasses import replace
from functools import cache

from gridburst.cluster.complexes import amount
from gridburst.cluster.host_types import HostType, local_instance
from gridburst.cluster.matching import Matcher
from gridburst.cluster.queue import Queue, Request
from gridburst.cluster.reasons import NEVER_STARTS, WAITS_LOCALLY, PendingReason

_FIXED = re.compile(r"(mem|swap|virtual)_total|num_proc|m_(core|socket|thread)")


class Prospects:
    def __init__(self, queue: Queue, matcher: Matcher) -> None:
        self._queue, self._matcher = queue, matcher
        self._could_start = cache(self._could_start_locally)

    def told(self, request: Request, reason: PendingReason) -> PendingReason:
        """Return the reason, without its promise of a local slot if there can be none."""
        is_known = self._queue.config.local_queues  # a saved listing has no configuration
        if reason.next_step == WAITS_LOCALLY and is_known and not self._could_start(request):
            text = f"{reason.text}; no local host can take it either, and it can never start"
            return PendingReason(reason.code, text, NEVER_STARTS)
        return reason

    def _could_start_locally(self, request: Request) -> bool:
        slots = sum(
            offer.slots for host in self._queue.hosts.values() for offer in host.offers.values()
        )
        return request.slots <= slots and any(
            self._matcher.local_fit(request, self._at_its_best(host, queue, request))
            for queue, host in self._queue.config.local_queues
            if host in self._queue.hosts and queue in self._queue.hosts[host].offers
        )

    def _at_its_best(self, name: str, queue: str, request: Request) -> HostType:
        """Describe a queue instance as empty and up, with all that varies just as the job asks."""
        host, asked = self._queue.hosts[name], dict(request.resources)
        as_it_stands, offer = (
            local_instance(name, host, queue, self._queue.config),
            host.offers[queue],
        )
        values = {
            resource: value
            if amount(value) is None or _FIXED.fullmatch(resource)
            else asked.get(resource, value)
            for resource, value in offer.values.items()
        }
        values = values if host.reachable else {}  # which leaves every resource possible
        return replace(as_it_stands, slots=offer.slots, values=values, shared_slots=None)
