"""The doctor's checks of Grid Engine."""

import getpass
import os
import socket
from collections.abc import Sequence

from gridburst.common.errors import Invalid
from gridburst.common.units import counted
from gridburst.grid.accounting import parse_row
from gridburst.grid.cell import Cell, fields_of
from gridburst.grid.changes import changes
from gridburst.grid.configuration import may_alter, parse_complexes, tight_environments
from gridburst.grid.script import Submission
from gridburst.setup.parity import MOUNT_TABLE, foreign_execds, foreign_programs, unmounted
from gridburst.site import Site


class CellChecks:
    def __init__(self, site: Site, users: Sequence[str]) -> None:
        self._site = site
        self._users = users
        self._cell = Cell(site.settings.grid)

    def version(self) -> str:
        flavour = self._cell.flavour
        if flavour.is_tried:
            return flavour.banner
        return (
            f"{flavour.banner}, on which Gridburst has never run. Rehearse with sandbox.grid_root"
        )

    def security(self) -> str:
        bootstrap = fields_of((self._cell.common / "bootstrap").read_text(errors="replace"))
        if (mode := bootstrap.get("security_mode", "none")).lower() != "none":
            raise Invalid(f"The security mode is {mode}, and nodes are given no keys for it.")
        return "nodes need no key to join"

    def drmaa(self) -> str:
        self._site.grid.poll([(1, 0)])
        return "a session opens"

    def manager(self) -> str:
        user, host = getpass.getuser(), socket.gethostname().partition(".")[0]
        if user not in self._cell.names("-sm"):
            raise Invalid(f"{user} is not a manager.")
        if host not in (name.partition(".")[0] for name in self._cell.names("-sh")):
            raise Invalid(f"{host} is not an admin host.")
        return f"{user} is one, on an admin host"

    def cell(self) -> str:
        if missing := changes(self._cell, self._site.settings):
            raise Invalid(f"It lacks {counted(len(missing), 'change')}, such as: {missing[0].do}")
        return "each pool has its host group in the queues"

    def queue(self) -> str:
        queue = self._site.grid.read_queue()
        jobs = {work.job for work in queue.all_work()}
        if jobs and jobs <= queue.unreadable:
            raise Invalid(f"No job in `qstat -xml` can be read, such as {min(jobs)}.")
        return f"it lists {counted(len(queue.hosts), 'host')} and {counted(len(jobs), 'job')}"

    def accounting(self) -> str:
        file = self._cell.accounting_file
        if "accounting=false" in self._cell.show("-sconf")["reporting_params"].lower():
            raise Invalid("Accounting is turned off.")
        if not os.access(file if file.exists() else file.parent, os.R_OK):
            raise Invalid(f"{file} cannot be read.")
        end = self._site.grid.accounting_end()
        if not (end and end.last_line):
            return f"{file} has no record yet, so run a job and ask again"
        if not (row := parse_row(end.last_line)):
            raise Invalid(f"The last line of {file} is no record: {end.last_line[:100]!r}")
        return f"the last record in {file} is of job {row.job}"

    def outcomes(self) -> str:
        if self._cell.flavour.zeroes_tight_status and (tight := tight_environments(self._cell)):
            return (
                f"qacct shows 0 for jobs with -pe {', '.join(tight)}, so only sh and bash scripts "
                "report how they ended. Open Cluster Scheduler 9.1.5 mends that"
            )
        return "accounting has each job's exit status"

    def holds(self) -> str:
        if not may_alter(self._cell.show("-sconf"), "h"):
            raise Invalid("The server JSV forbids qhold, so a lost job would stay `running`.")
        return "a job that is cut short can be held"

    def submission(self) -> str:
        for user in self._users:
            self._site.grid.verify(user, Submission("doctor", "true\n", "/", "doctor", [], {}))
        return f"works as {', '.join(self._users)}" if self._users else "no user was named"

    def parity(self) -> str:
        """Name what nodes lack. It is no failure, since a site's own image may have it."""
        settings = self._site.settings
        lacks = [f"the mount {each}" for each in unmounted(settings, MOUNT_TABLE.read_text())]
        lacks += [*foreign_execds(settings), *foreign_programs(self._cell, settings)]
        gpu = settings.grid.gpu_resource
        if any(pool.gpus for pool in settings.pools) and gpu not in parse_complexes(
            self._cell.run("qconf", "-sc")
        ):
            lacks.append(f"their GPUs, since the cell has no complex {gpu}")
        if not lacks:
            return "nodes have this host's shared folders, and the cell's programs"
        return f"unless the image or boot script adds them, nodes lack {', '.join(lacks)}"
