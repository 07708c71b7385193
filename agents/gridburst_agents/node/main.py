"""The node agent: start the lease timer, mount, enrol, check, join the cluster, send heartbeats."""

from __future__ import annotations

import json
import logging
import os
import random
import socket
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue

from gridburst_agents.node import mail
from gridburst_agents.node.accounts import Accounts
from gridburst_agents.node.brief import Brief
from gridburst_agents.node.checks import disk_fault, first_fault
from gridburst_agents.node.execd import Execd
from gridburst_agents.node.lease import Lease
from gridburst_agents.node.links import (
    REBALANCE,
    SPOT_NOTICE,
    Service,
    Unreachable,
    is_warned,
    sent_bytes,
)
from gridburst_agents.node.memory import steer_oom_killer
from gridburst_agents.node.mounts import mount_all
from gridburst_agents.node.power import Switch, flush_seconds, set_watchdog, steps_off
from gridburst_agents.node.preparation import Campus, finish
from gridburst_agents.node.processes import list_processes
from gridburst_agents.node.slots import Slots
from gridburst_agents.node.spool import make_spool

METADATA_URL = os.environ.get("GRIDBURST_METADATA_URL", "http://169.254.169.254")
SPOT_POLL_SECONDS = 5
EAGER_BEATS = 10  # a node that waits to join asks more slowly after so many
FIRST_REPORT_SECONDS = 3  # by when a new sge_execd has reported, and a tick would see it
ANNOUNCING_SECONDS = 30  # often enough that other output cannot push the line off the console
MAX_FAULT_CHARACTERS = 1000  # the service refuses a heartbeat with more
MAX_LACKING_USERS = 300
PREPARING_SECONDS = 0.5  # for which a heartbeat waits, to save the node a round

log = logging.getLogger("gridburst-node")


def main() -> None:
    """Run the agent, then power off, even after an error: nothing else would stop the bill."""
    if sys.argv[1:] or sys.stdin.isatty():
        sys.exit("gridburst-node is started by a cloud node's user data, and takes no arguments.")
    brief = Brief.of(json.load(sys.stdin))
    switch = Switch(steps_off(brief.shutdown_seconds))
    try:
        _log_in_background()
        lease = Lease(
            brief.lease_until,
            now=max(time.time(), brief.launched_at),
            shutdown_seconds=brief.shutdown_seconds,
            expire=lambda: switch.turn_off("the lease has ended"),
        )
        switch.turn_off(Agent(brief, lease).run())
    except BaseException as error:
        switch.turn_off(f"the agent failed: {error!r}")
    threading.Event().wait()  # the power-off threads would die with the main thread


class Agent:
    def __init__(self, brief: Brief, lease: Lease) -> None:
        self._brief = brief
        self._lease = lease
        self._service = Service(brief)
        self._execd = Execd(brief.cell)
        self._slots = Slots(self._execd.spool)
        # In the background, so that a slow file server holds up no heartbeat and no renewal.
        self._background = ThreadPoolExecutor(1)
        self._mounting = self._background.submit(mount_all, brief.mounts)
        self._preparing: Future[str | None] | None = None
        self._accounts, self._campus = Accounts(), Campus()
        self._lacking_users: list[str] = []
        self._joined_at: float | None = None
        self._beats = 0
        self._is_heard = True  # its last heartbeat was
        self._told: dict[str, bool] = {}  # the warnings that the service has heard
        self._announced = 0, 0.0  # the lease that is on the console, and since when
        self._fault: str | None = None
        self._needed_at = time.monotonic()  # when it last had a job, or heard from the service
        self._useful_at = time.monotonic()  # when it last ran a job, or had a sound sge_execd

    def run(self) -> str:
        """Send heartbeats until there is a reason to power off, and return that reason."""
        while not (reason := self._round()):
            self._pause()
        return reason

    def _pause(self) -> None:
        """Wait until the next heartbeat is due, or EC2 has a new warning for it to carry."""
        pause = self._brief.heartbeat_seconds
        if not self._execd.started:
            pause = min(1 + self._beats // EAGER_BEATS, pause, FIRST_REPORT_SECONDS)
        elif self._joined_at and time.monotonic() - self._joined_at < FIRST_REPORT_SECONDS:
            pause = min(pause, FIRST_REPORT_SECONDS)
        if not self._is_heard:  # or nodes that timed out together would do so again
            pause = random.randint(1, pause)
        for second in range(1, pause + 1):
            time.sleep(1)
            self._execd.keep_running()
            if second < pause and not second % SPOT_POLL_SECONDS and self._warnings() != self._told:
                return

    def _warnings(self) -> dict[str, bool]:
        """Return EC2's warnings to a spot instance, by their fields in a heartbeat."""
        paths = {"spot_notice": SPOT_NOTICE, "rebalance": REBALANCE}
        return {name: self._brief.spot and is_warned(METADATA_URL, paths[name]) for name in paths}

    def _round(self) -> str | None:
        """Send one heartbeat, and return the reason to power off if there is one."""
        self._announce_lease()  # repeated, in case systemd missed the last message
        execd = self._execd
        busy = any(process.is_shepherd for process in list_processes())
        self._is_heard, now = self._beat(busy), time.monotonic()

        if busy or not execd.fault:
            self._useful_at = now
        elif now - self._useful_at > self._brief.patience_seconds and not execd.running:
            # With no daemon to report a job's end, its slots would look used for ever.
            return execd.fault

        if self._is_heard or self._has_work():
            self._needed_at = now
        elif self._has_waited_enough():
            execd.stop()
            if not self._has_work():  # if a job has just started, the daemon is restarted
                return "it is idle, and has lost the service"
        return None

    def _has_work(self) -> bool:
        """Whether a job runs or holds slots here.

        Any user's process counts, since a loosely integrated job's processes have no shepherd.
        """
        running = any(each.is_shepherd or each.is_a_users for each in list_processes())
        return running or self._slots.held

    def _has_waited_enough(self) -> bool:
        brief = self._brief
        closing = self._lease.seconds_left() <= brief.closing_seconds - brief.shutdown_seconds
        return closing or time.monotonic() - self._needed_at > brief.patience_seconds

    def _announce_lease(self) -> None:
        """Tell systemd's watchdog and the backstop in AWS of the lease, in case this freezes."""
        until, at = self._announced
        if until != self._lease.until or time.monotonic() - at > ANNOUNCING_SECONDS:
            log.info("paid until %d.", self._lease.until)
            self._announced = self._lease.until, time.monotonic()
        if (left := self._lease.seconds_left()) > 0:
            set_watchdog(left + flush_seconds(self._brief.shutdown_seconds))

    def _beat(self, busy: bool) -> bool:
        self._beats += 1
        fault, warnings = self._fault or self._execd.fault or disk_fault(), self._warnings()
        report = {
            "number": self._beats,
            "lease_until": self._lease.until,
            "busy": busy,
            **warnings,
            "fault": fault and fault[:MAX_FAULT_CHARACTERS],
            "campus_version": self._campus.get("version", 0),
            "lacking_users": self._lacking_users[:MAX_LACKING_USERS],
            "joined_for": self._joined_at and round(time.monotonic() - self._joined_at),
            "sent_bytes": sent_bytes(),
        }
        try:
            orders = self._service.beat(report)
        except Unreachable as error:
            log.warning("no answer from %s: %s", self._brief.service, error)
            return False
        self._told = warnings
        self._lease.move_to(orders["lease_until"])
        self._announce_lease()
        self._slots.hear(orders.get("slots_used"), orders.get("counted_at"))
        if campus := orders.get("campus"):
            if self._take_up(campus):
                self._beat(busy)  # until the service has heard, it admits none of the new users
        elif orders["host"] and not self._execd.started and not self._fault:
            self._join(orders["host"])
        return True

    def _take_up(self, campus: Campus) -> bool:
        try:
            self._lacking_users = self._accounts.install(campus["accounts"])
        except OSError as error:  # a job may have filled the disk, which must not end the others
            log.warning("the accounts cannot be written: %s", error)
            return False
        self._campus = campus
        return True

    def _join(self, host: str) -> None:
        """Start `sge_execd`, if all that must come first is done."""
        self._preparing = self._preparing or self._background.submit(self._prepare, host)
        if not wait([self._preparing], timeout=PREPARING_SECONDS).done:
            return
        if fault := self._preparing.result():
            self._fault = fault
            log.error("not joining: %s", fault)
        else:
            log.info("joining as %s", host)
            self._execd.start(self._campus.get("environment", {}))
            self._joined_at = time.monotonic()
            threading.Thread(target=steer_oom_killer, args=[self._brief.slots], daemon=True).start()
            self._background.submit(mail.relay, self._service.send_mail)

    def _prepare(self, host: str) -> str | None:
        socket.sethostname(host)
        brief, spool = self._brief, self._campus.get("spool")
        fault = self._mounting.result() or finish(self._campus) or first_fault(brief, host)
        return fault or (spool and make_spool(spool, host, brief, self._accounts))


def _log_in_background() -> None:
    """Log from a thread, so that a stuck journal or console delays no heartbeat or power-off."""
    records = SimpleQueue[logging.LogRecord]()
    form = "%(asctime)s gridburst-node: %(message)s"
    logging.basicConfig(level=logging.INFO, format=form, handlers=[QueueHandler(records)])
    QueueListener(records, logging.StreamHandler()).start()
