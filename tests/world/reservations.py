"""Advance reservations, behind the methods of `grid.reservations.Reservations`."""

import math
from itertools import count

from gridburst.common.errors import Unavailable
from gridburst.grid.reservations import Granted, QueueInstance


class FakeReservations:
    def __init__(self, grid):
        self._grid = grid
        self._numbers = count(1)
        self.made = {}  # by number, each with the slots that it has on each host
        self.expiring = set()  # as earlier versions made them
        self.waiting = {}  # by job, the contract in its context
        self.access_lists = {}
        self.qmaster_started_at = 0

    def slots_on(self, host, end=None):
        """Those that are reserved at some time before `end`; by default, now."""
        end = end or self._grid.world.now + 1
        made = self.made.values()
        return sum(slots.get(host, 0) for wanted, slots in made if (wanted.start or 0) < end)

    def schedule(self):
        grid, now = self._grid, self._grid.world.now
        for job in (job for job in grid.queued() if job.reservation and not job.held):
            wanted, slots = self.made.get(job.reservation, (None, {}))
            for name, most in slots.items():
                host = grid.exec_hosts.get(name)
                used = sum(each.reservation == job.reservation for each in grid.on(name))
                may = (wanted.start or 0) <= now and not job.host
                may = may and job.owner in self.access_lists[wanted.access_list]
                if may and host and host.up and not host.closed and used < most:
                    self._grid.place(job, name)

    # What the service calls.

    def by_name(self):
        self._grid._enter("qrstat")
        up = {name for name, host in self._grid.exec_hosts.items() if host.up}
        return {
            wanted.name: Granted(
                number, any(slots[name] for name in slots.keys() - up), number not in self.expiring
            )
            for number, (wanted, slots) in self.made.items()
        }

    def fits(self, wanted):
        self._grid._enter("qrsub -w v")
        return sum(self._assign(wanted, wanted.end).values()) == wanted.slots

    def make(self, wanted):
        self._grid._enter("qrsub")
        slots = self._assign(wanted, math.inf)
        if sum(slots.values()) < wanted.slots:
            raise Unavailable("qrsub failed: no suitable queues")
        self.made[next(self._numbers)] = wanted, slots
        self._grid.world.step("reserved")

    def allow(self, access_list, users, keeper):
        self._grid._enter("allow")
        self.access_lists[access_list] = users

    def delete_access_lists(self, keeper):
        self.access_lists.clear()

    def evict(self, reservations):
        self._grid._enter("evict")
        for job in self._grid.queued():
            if job.reservation in reservations:
                job.held, job.running, job.host, job.reservation = True, False, None, None

    def set_aside(self, contracts):
        self._grid._enter("set_aside")
        for job in self._grid.queued():
            if job.reservation in contracts and not job.host:
                self.waiting[job] = contracts[job.reservation]
                job.held, job.reservation = True, None

    def admit(self, contracts):
        self._grid._enter("admit jobs")
        for reservation, contract in contracts.items():
            for job in [job for job, tag in self.waiting.items() if tag == contract]:
                del self.waiting[job]
                job.held, job.reservation = False, reservation

    def delete(self, reservations):
        self._grid._enter("qrdel")
        empty = set(reservations) - {job.reservation for job in self._grid.queued()}
        self.made = {number: made for number, made in self.made.items() if number not in empty}
        self._grid.world.step("unreserved")
        return empty

    def in_use(self):
        return {j.number: j.reservation for j in self._grid.queued() if j.running and j.reservation}

    def qmaster_uptime(self):
        self._grid._enter("qping")
        return self._grid.world.now - self.qmaster_started_at

    def places(self):
        self._grid._enter("places")
        return [
            QueueInstance("all.q", name, host.slots, host.up and not host.closed)
            for name, host in self._grid.exec_hosts.items()
        ]

    def projects(self):
        return {"physics", "genomics", "climate"}

    def _assign(self, wanted, end):
        slots = {}
        for place in wanted.places:
            busy = sum(job.slots for job in self._grid.on(place.host) if not job.reservation)
            free = place.slots - busy - self.slots_on(place.host, end)
            slots[place.host] = min(free, wanted.slots - sum(slots.values()))
        return slots
