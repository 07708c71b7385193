"""The sandbox's file server. It exports folders as binds, which the node agent mounts."""

import os
import pwd
import tempfile
from pathlib import Path

import gridburst
from gridburst.common.settings import Settings
from gridburst.config import Table
from gridburst.sandbox import layout, system
from gridburst.sandbox.image import outermost, python_folders


def export_mounts(settings: Settings) -> list[Table]:
    """Return the `[[mount]]` settings that lead to the exports.

    A folder that this machine lacks is not exported, so nodes fail on it as at a real site.
    """
    mounts = []
    for number, (folder, read_only) in enumerate(_shared(settings).items()):
        export = layout.EXPORTS / str(number)
        if system.is_folder(folder):
            export.mkdir(parents=True)
            system.run("mount", "--rbind", str(folder), str(export))
        # An ordinary user's remount may not drop a nosuid or nodev that the folder has outside.
        options = "rbind,ro,nosuid,nodev" if read_only else "rbind"
        mounts.append(
            {"path": str(folder), "source": str(export), "type": "none", "options": options}
        )
    return mounts


def _shared(settings: Settings) -> dict[Path, bool]:
    """Each folder, and whether it is read-only. The sandbox's cell stands in for the site's."""
    declared = {
        Path(mount.path): "ro" in mount.options.split(",")
        for mount in settings.mount
        if not Path(mount.path).is_relative_to(settings.grid.root)
    }
    own = [layout.CELL, layout.HOMES] if settings.sandbox.users else [layout.CELL]
    usual = [] if settings.mount else _usual_folders()
    return dict.fromkeys([*own, *usual], False) | declared


def _usual_folders() -> list[Path]:
    checkout = Path(gridburst.__file__).parents[2]
    return outermost(
        Path.cwd(),
        Path.home(),
        Path(pwd.getpwuid(os.getuid()).pw_dir),
        *map(Path, ("/home", "/tmp", "/var/tmp", tempfile.gettempdir())),
        *([checkout] if (checkout / "pyproject.toml").exists() else []),
        # A node has its own /usr, which may be a provisioned image's.
        *(each for each in python_folders() if not each.resolve().is_relative_to("/usr")),
    )
