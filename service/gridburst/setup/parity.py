"""Find what local hosts have, and nodes would lack."""

import re
from collections.abc import Iterator
from pathlib import Path

from gridburst.common.settings import ON_EVERY_MACHINE, Settings
from gridburst.grid.cell import Cell

MOUNT_TABLE = Path("/proc/self/mounts")
SHARED_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "cifs", "fuse.gluster")

_PROGRAMS = ("prolog", "epilog", "starter_method", "shell", "load_sensor", "mailer")
_IN_THE_IMAGE = ("sh", "bash", "dash", "true", "false", "mail")


def unmounted(settings: Settings, table: str) -> list[str]:
    """Return the shared file systems in a mount table that no `[[mount]]` has any part of."""
    rows = (line.split() for line in table.splitlines())
    shared = [row[1] for row in rows if row[2] != "nfsd" and row[2].startswith(SHARED_FILE_SYSTEMS)]
    has_part = {
        folder for folder in shared for m in settings.mount if Path(m.path).is_relative_to(folder)
    }
    return [each for each in shared if each not in has_part and not settings.nodes_see(each)]


def foreign_execds(settings: Settings) -> Iterator[str]:
    """Name each `sge_execd` of a site's own build that nodes do not mount.

    qmaster would refuse the stock image's, which is of another version.
    """
    root = settings.grid.root
    if any(each.resolve().is_relative_to(root.resolve()) for each in root.glob("bin/*/sge_execd")):
        for arch in sorted({pool.arch for pool in settings.pools}):
            found = root.glob(f"bin/*{arch}/sge_execd")
            if not any(settings.nodes_see(str(each)) for each in found):
                yield f"the cell's own sge_execd for {arch}"


def foreign_programs(cell: Cell, settings: Settings) -> Iterator[str]:
    """Name each program of the cell's configuration that is on no mount, nor in the stock image."""
    places = {"the cell": cell.show("-sconf")}
    places |= {queue: cell.show("-sq", queue) for queue in sorted(settings.node_queues)}
    for place, fields in places.items():
        for kind in _PROGRAMS:
            # The default alone, without the overrides of hosts or a program's arguments.
            for path in re.findall(r"(?:^|[,@])(/[^\s,]+)", fields.get(kind, "").partition("[")[0]):
                is_stock = path.startswith(ON_EVERY_MACHINE) and Path(path).name in _IN_THE_IMAGE
                if not (is_stock or settings.nodes_see(path)):
                    yield f"{path} (the {kind} of {place})"
