"""What an instance has on its own disk: programs, and none of the cluster's data."""

import os
import shlex
import sys
from dataclasses import dataclass
from os.path import normpath
from pathlib import Path
from typing import Self

import gridburst
import gridburst_agents
from gridburst.common.units import Seconds
from gridburst.sandbox import layout, system
from gridburst.sandbox.packages import SYSTEM_PATH

_ROOT = Path("/")
_STAND_INS = layout.HOME / "image"
_NEW_ROOT = layout.HOME / "root"  # each instance mounts its own over this
_SYSTEM = (
    *("usr", "etc", "opt", "bin", "sbin", "lib", "lib64"),
    "var/lib/gridengine",  # Debian's wrappers of qrsh and the others run a script from here
)
_ALWAYS = (Path("/dev"), Path("/proc"), Path("/sys"), layout.SCRATCH, layout.EXPORTS, _STAND_INS)


@dataclass(frozen=True)
class Image:
    folders: dict[Path, Path]  # what the instance sees, and where that is outside it
    search_path: str
    lends_people: bool  # whether the accounts of people in its /etc are meant for nodes

    @classmethod
    def of_this_machine(cls) -> Self:
        programs = [*(_ROOT / name for name in _SYSTEM), *python_folders(), layout.PROGRAMS]
        return cls(
            {each: each for each in outermost(*programs)}, f"{_STAND_INS}:{SYSTEM_PATH}", False
        )

    @classmethod
    def provisioned_in(cls, root: Path) -> Self:
        """Its own agent comes ahead of the sandbox's, but its `poweroff` does not."""
        folders = {_ROOT / name: root / name for name in _SYSTEM}
        return cls(folders, f"/usr/local/bin:{_STAND_INS}:{SYSTEM_PATH}", True)

    def switch_root(self) -> str:
        """Shell commands, after which a machine with its own mount namespace sees only this."""
        folders = self.folders | {each: each for each in _ALWAYS}
        links = {f".{at}": str(of.readlink()) for at, of in folders.items() if _is_alias(at, of)}
        binds = {
            f".{at}": str(of)
            for at, of in folders.items()
            if system.is_folder(of) and not _is_alias(at, of)
        }
        commands = [
            ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", str(_NEW_ROOT)],
            ["cd", str(_NEW_ROOT)],
            ["mkdir", "-p", "tmp", "var/tmp", *binds],
            ["chmod", "1777", "tmp", "var/tmp"],
            *(["ln", "-s", target, link] for link, target in links.items()),
            *(["mount", "--rbind", source, folder] for folder, source in binds.items()),
            *self._own_copy("passwd", os.getuid()),
            *self._own_copy("group", os.getgid()),
            ["pivot_root", ".", "."],
            ["umount", "--lazy", "."],
            ["cd", "/"],
            ["export", f"PATH={self.search_path}"],
        ]
        return " &&\n".join(map(shlex.join, commands))

    def _own_copy(self, name: str, own_id: int) -> list[list[str]]:
        """Give the machine a file of accounts that its agent may write, with no person's in it."""
        kept = "1" if self.lends_people else f"$3 < 1000 || $3 == 65534 || $3 == {own_id}"
        copy = str(layout.SCRATCH / name)
        return [
            ["awk", "-F:", f'{kept} {{ print >"{copy}" }}', f"etc/{name}"],
            ["mount", "--bind", copy, f"etc/{name}"],
        ]


def write_stand_ins(boot_delay: Seconds) -> None:
    """What a node image provides, beyond this machine's own programs."""
    _NEW_ROOT.mkdir()
    agent = system.python_program("gridburst_agents.node.main")
    system.write_program(_STAND_INS / "gridburst-node", f"sleep {boot_delay}\n{agent}")
    system.write_program(_STAND_INS / "poweroff", "kill -TERM 1")
    # The real one would wait for all of this machine's disks, and keep the instance from ending.
    system.write_program(_STAND_INS / "sync", "true")


def python_folders() -> list[Path]:
    """All that this Python needs in order to start and to import."""
    interpreter = [Path(sys.executable)]
    while (link := interpreter[-1]).is_symlink():
        interpreter.append(link.parent / link.readlink())
    packages = (Path(package.__path__[0]) for package in (gridburst, gridburst_agents))
    search = map(Path, (sys.prefix, sys.base_prefix, *sys.path))
    return [*(step.parent for step in interpreter), *packages, *search]


def outermost(*paths: Path) -> list[Path]:
    """The fewest folders below the root that hold these, by their given and their real names."""
    given = {Path(normpath(path.absolute())) for path in paths if system.is_folder(path)}
    folders = (given | {path.resolve() for path in given}) - {_ROOT}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


def _is_alias(at: Path, of: Path) -> bool:
    """Like /bin, which leads into /usr."""
    return at.parent == _ROOT and of.is_symlink()
