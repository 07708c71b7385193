"""Send a job back to local slots if it went into `Eqw` on a node for want of what campus has."""

import re
from pathlib import Path

from gridburst.cluster.configuration import UNBORN_HOST
from gridburst.cluster.queue import Activity, Queue, Work
from gridburst.common.alarms import Alarms
from gridburst.common.pools import LOCAL_ONLY
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.site import Site
from gridburst.store import events

MOST_PER_TICK = 20


class Homecoming:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._judged: set[int] = set()

    def send_back(self, queue: Queue, alarms: Alarms) -> None:
        """Judge each job once, when accounting has shown that its error came about on a node."""
        in_error = {work.job: work for work in queue.pending if work.activity is Activity.ERROR}
        self._judged &= in_error.keys()
        if not (new := in_error.keys() - self._judged):
            return
        hosts = self._site.history.refusing_hosts()
        on_nodes = (job for job in new if hosts.get(job, "").startswith(UNBORN_HOST))
        for job in sorted(on_nodes)[:MOST_PER_TICK]:
            self._judged.add(job)
            with alarms.catching():
                cause = self._site.grid.error_reason(job) or "it could not start"
                is_local = LOCAL_ONLY in dict(in_error[job].request.resources)
                if not is_local and (job in queue.off_mounts or _is_the_nodes_lack(cause)):
                    self._release(in_error[job], cause)

    def _release(self, work: Work, cause: str) -> None:
        site, job = self._site, work.job
        site.grid.set_resources([job], [*work.request.in_full(), (LOCAL_ONLY, "true")])
        site.grid.clear_error(job)
        title = f"Job {job} could not start on a cloud node"
        text = f"It now waits for a local slot, with `-l {LOCAL_ONLY}`. The node said: {cause}"
        with site.database.write() as session:
            now, notice = (
                site.clock.now(),
                Notice("job.sent_back", title, text, "/", [work.request.owner]),
            )
            events.note(session, "site", f"{title}. It now waits for a local slot.", now)
            outbox.post(session, site.settings, notice, now)


def _is_the_nodes_lack(cause: str) -> bool:
    if shell := re.search(r'unable to find shell "(/[^"]+)"', cause):
        return Path(shell[1]).exists()
    return "password entry" in cause
