"""Advance reservations, behind the methods of `grid.reservations.Reservations`."""

from itertools import count

from gridburst.core.errors import Unavailable
from gridburst.grid.reservations import QueueInstance


class FakeReservations:
    def __init__(self, grid):
        self._grid = grid
        self._numbers = count(1)
        self.made = {}  # by number, each with the slots that it has on each host

    def current(self):
        now = self._grid.world.now
        return {number: made for number, made in self.made.items() if made[0].end > now}

    def slots_on(self, host, start=None, end=None):
        """Those that are reserved at some time from `start` to `end`; by default, now."""
        start = start or self._grid.world.now
        return sum(
            slots.get(host, 0)
            for wanted, slots in self.made.values()
            if (wanted.start or 0) < (end or start + 1) and start < wanted.end
        )

    def schedule(self):
        grid, now = self._grid, self._grid.world.now
        for job in (job for job in grid.queued() if job.reservation and not job.host):
            wanted, slots = self.current().get(job.reservation, (None, {}))
            for name, most in slots.items():
                host = grid.exec_hosts.get(name)
                used = sum(each.reservation == job.reservation for each in grid.on(name))
                may = (wanted.start or 0) <= now and job.owner in wanted.users and not job.host
                if may and host and host.up and not host.closed and used < most:
                    job.host, job.started_at, job.running = name, now, True

    # What the service calls.

    def by_name(self):
        self._grid._enter("qrstat")
        return {wanted.name: number for number, (wanted, _) in self.current().items()}

    def impaired(self):
        self._grid._enter("qrstat")
        hosts = self._grid.exec_hosts
        return {
            number
            for number, (_, slots) in self.current().items()
            if any(slots[name] and not (name in hosts and hosts[name].up) for name in slots)
        }

    def make(self, wanted):
        self._grid._enter("qrsub")
        slots = {}
        for place in wanted.places:
            busy = sum(job.slots for job in self._grid.on(place.host) if not job.reservation)
            free = place.slots - busy - self.slots_on(place.host, wanted.start, wanted.end)
            slots[place.host] = min(free, wanted.slots - sum(slots.values()))
        if sum(slots.values()) < wanted.slots:
            raise Unavailable("qrsub failed: no suitable queues")
        self.made[next(self._numbers)] = wanted, slots
        self._grid.world.step("reserved")

    def delete(self, reservation):
        self._grid._enter("qrdel")
        if reservation in self.in_use():
            self._grid.world.violations.append(f"reservation {reservation} went with its jobs")
        del self.made[reservation]

    def in_use(self):
        return {job.reservation for job in self._grid.queued() if job.running}

    def places(self):
        self._grid._enter("places")
        return [
            QueueInstance("all.q", name, host.slots, host.up and not host.closed)
            for name, host in self._grid.exec_hosts.items()
        ]

    def projects(self):
        return {"physics", "genomics", "climate"}
