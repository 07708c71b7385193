"""The node agent: arm the lease's timer, mount, enrol, check, join the cluster, keep in touch."""

import json
import logging
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from gridburst_agents.node.brief import Brief
from gridburst_agents.node.checks import first_fault
from gridburst_agents.node.execd import Execd
from gridburst_agents.node.lease import Lease
from gridburst_agents.node.links import Service, Unreachable, spot_notice
from gridburst_agents.node.mounts import mount_all

METADATA_URL = os.environ.get("GRIDBURST_METADATA_URL", "http://169.254.169.254")
SPOT_POLL_SECONDS = 5
MAX_FAULT_CHARACTERS = 1000  # the service refuses a heartbeat with more

log = logging.getLogger("gridburst-node")


def main() -> None:
    """However this ends, the node powers off: nothing else would stop its bill."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s gridburst-node: %(message)s")
    if sys.argv[1:] or sys.stdin.isatty():
        sys.exit("gridburst-node is started by a cloud node's user data, and takes no arguments.")
    brief = Brief.of(json.load(sys.stdin))
    try:
        lease = Lease(
            brief.lease_until,
            now=max(time.time(), brief.launched_at),
            shutdown_seconds=brief.shutdown_seconds,
            expire=lambda: power_off("the lease has ended"),
        )
        power_off(Agent(brief, lease).run())
    except BaseException as error:
        power_off(f"the agent failed: {error!r}")


class Agent:
    def __init__(self, brief: Brief, lease: Lease) -> None:
        self._brief = brief
        self._lease = lease
        self._service = Service(brief)
        self._execd = Execd(brief.cell)
        # In the background, so that a slow file server holds up no heartbeat and no renewal.
        self._mounting = ThreadPoolExecutor().submit(mount_all, brief.mounts)
        self._beats = 0
        self._fault: str | None = None

    def run(self) -> str:
        """Return the reason to power off."""
        brief, execd = self._brief, self._execd
        pause = min(brief.heartbeat_seconds, SPOT_POLL_SECONDS if brief.spot else sys.maxsize)
        needed_at = time.monotonic()  # when it last had a job, or heard from the service
        while not execd.died:
            if self._beat() or execd.busy:
                needed_at = time.monotonic()
            elif self._has_waited_enough(needed_at) and execd.leave_if_idle():
                return "it is idle, and has lost the service"
            time.sleep(pause if execd.started else 1)
        return "sge_execd has ended"

    def _has_waited_enough(self, since: float) -> bool:
        brief = self._brief
        closing = self._lease.seconds_left() <= brief.closing_seconds - brief.shutdown_seconds
        return closing or time.monotonic() - since > brief.patience_seconds

    def _beat(self) -> bool:
        self._beats += 1
        report = {
            "number": self._beats,
            "lease_until": self._lease.until,
            "busy": self._execd.busy,
            "spot_notice": self._brief.spot and spot_notice(METADATA_URL),
            "fault": self._fault and self._fault[:MAX_FAULT_CHARACTERS],
        }
        try:
            orders = self._service.beat(report)
        except Unreachable as error:
            log.warning("no answer from %s: %s", self._brief.service, error)
            return False
        self._lease.move_to(orders["lease_until"])
        if orders["host"] and self._mounting.done() and not self._execd.started and not self._fault:
            self._join(orders["host"])
        return True

    def _join(self, host: str) -> None:
        self._fault = self._mounting.result() or first_fault(self._brief, host)
        if self._fault:
            log.error("not joining: %s", self._fault)
        else:
            log.info("joining as %s", host)
            self._execd.start(host)


def power_off(reason: str) -> None:
    log.warning("powering off: %s", reason)
    # Forced, because an orderly shutdown can hang on NFS, and would let Grid Engine record
    # the jobs that it kills as having failed by themselves.
    subprocess.run(["poweroff", "--force"], check=False)
