"""Trigger ticks: on the schedule, when something falls due, and on request."""

import logging
import math
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.interval import IntervalTrigger
from sqlalchemy import select

from gridburst.autoscaler.tick import Controller
from gridburst.common.errors import GridburstError, Unavailable
from gridburst.common.settings import Scaling
from gridburst.config import cron_trigger
from gridburst.site import Site
from gridburst.store.database import site_row
from gridburst.store.tables import SiteRow

GATHERING_SECONDS = 0.25
"""A request waits this long for others, which the same tick then serves."""
LEAST_REST_SECONDS = 1.0
MOST_REST_SECONDS = 5.0
"""After a tick, requests wait for as long as it took, within these bounds."""
RELAY_SECONDS = 2
"""How often the leader looks for a standby's request."""

_IS_TICK_WANTED = select(SiteRow.tick_wanted_after == SiteRow.epoch)

log = logging.getLogger(__name__)


class Scheduler:
    """Ticks only while it leads. A second service on the same database stands by."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._controller = Controller(site)
        self._leadership = ExitStack()
        self._leading = False
        self._lock = threading.Lock()  # for the rest. Moments are on the monotonic clock
        self._alarm_clock: threading.Timer | None = None
        self._alarm_at = math.inf
        self._rested_at = 0.0
        self._is_ticking = self._is_requested = False
        self._scheduler = BackgroundScheduler(
            # One thread for ticks, so that they queue and never overlap.
            executors={"default": ThreadPoolExecutor(1), "relay": ThreadPoolExecutor(1)},
            timezone=UTC,
        )

    def start(self) -> None:
        self._scaling = self._site.settings.scaling
        trigger = _trigger(self._scaling)
        # One tick may wait behind the one that runs, and however late it is, it is not dropped.
        self._job = self._scheduler.add_job(
            self._tick, trigger, misfire_grace_time=None, coalesce=True, max_instances=2
        )
        looks = IntervalTrigger(seconds=RELAY_SECONDS)
        self._scheduler.add_job(
            self._hear_standby, looks, executor="relay", misfire_grace_time=None
        )
        self._scheduler.start()
        self._site.request_tick = self.request_tick
        self._tick_now()

    def request_tick(self) -> None:
        """Have a tick begin within seconds. However many ask meanwhile, it is one tick."""
        with self._lock:
            self._is_requested = True
            if not self._is_ticking:
                self._wake_by(max(time.monotonic() + GATHERING_SECONDS, self._rested_at))

    def stop(self) -> None:
        self._site.request_tick = lambda: None
        self._scheduler.pause()
        self._scheduler.shutdown()
        if self._alarm_clock:
            self._alarm_clock.cancel()
        self._leadership.close()

    def _tick_now(self) -> None:
        if self._scheduler.running:
            self._job.modify(next_run_time=datetime.now(UTC))

    def _tick(self) -> None:
        site, wake_at, began = self._site, None, time.monotonic()
        with self._lock:
            was_requested = self._is_requested
            self._is_ticking, self._is_requested, self._alarm_at = True, False, math.inf
            if self._alarm_clock:
                self._alarm_clock.cancel()
        scaling = site.settings.scaling
        if scaling != self._scaling:
            self._scaling = scaling
            self._job.reschedule(_trigger(scaling))
        try:
            if self._lead():
                wake_at = self._controller.tick().wake_at
            elif was_requested:
                with site.database.write() as session:
                    site_row(session).tick_wanted_after = site_row(session).epoch
        except GridburstError as error:
            log.error("The tick failed. %s", error)
            # If the database was the cause, the lock may have gone with its connection.
            self._leadership.close()
            self._leading = False
        finally:
            # APScheduler follows the wall clock. The alarm does not, so it is a watchdog too.
            watchdog = math.inf if scaling.cron and self._leading else 2 * scaling.interval
            due = math.inf if wake_at is None else wake_at - site.clock.now()
            with self._lock:
                self._is_ticking, now = False, time.monotonic()
                rest = min(max(now - began, LEAST_REST_SECONDS), MOST_REST_SECONDS)
                self._rested_at = now + rest
                self._wake_by(now + min(watchdog, due, rest if self._is_requested else math.inf))

    def _hear_standby(self) -> None:
        with suppress(Unavailable), self._site.database.read() as session:
            if self._leading and session.scalar(_IS_TICK_WANTED):
                self.request_tick()

    def _lead(self) -> bool:
        if not self._leading:
            self._leading = self._leadership.enter_context(
                self._site.database.lock("leader", wait=False)
            )
            if not self._leading:
                self._leadership.close()
                log.info("Another service leads, so this one stands by.")
        return self._leading

    def _wake_by(self, moment: float) -> None:
        if moment >= self._alarm_at:
            return
        if self._alarm_clock:
            self._alarm_clock.cancel()
        self._alarm_at = moment
        self._alarm_clock = threading.Timer(moment - time.monotonic(), self._tick_now)
        self._alarm_clock.daemon = True
        self._alarm_clock.start()


def _trigger(scaling: Scaling) -> BaseTrigger:
    return cron_trigger(scaling.cron) if scaling.cron else IntervalTrigger(seconds=scaling.interval)
