"""Put a Grid Engine's programs into the sandbox's cell: Debian's, or those under a given root."""

from pathlib import Path
from typing import NamedTuple

from gridburst.common.errors import Invalid
from gridburst.sandbox import layout, system

_DEBIANS = Path("/usr/lib/gridengine")
_FOLDERS = ("bin", "lib", "utilbin", "util")


class Programs(NamedTuple):
    drmaa_library: Path
    libraries: Path
    spoolinit: Path
    spooldefaults: Path
    resources: Path  # the built-in complexes and access lists


def install_programs(root: Path | None) -> Programs:
    layout.CELL.mkdir()
    return _from_root(root) if root else _from_debian()


def _from_root(root: Path) -> Programs:
    """Bind only the programs, so that the root's own cells stay out of the sandbox's."""
    if missing := [name for name in _FOLDERS if not (root / name).is_dir()]:
        raise Invalid(f"{root} has no folder {missing[0]}. Set sandbox.grid_root to an $SGE_ROOT.")
    for name in _FOLDERS:
        (layout.CELL / name).mkdir()
        system.run("mount", "--bind", str(root / name), str(layout.CELL / name))
    arch = system.run(str(layout.CELL / "util/arch")).strip()
    if not (root / "bin" / arch / "sge_qmaster").exists():
        raise Invalid(f"{root}/bin has no sge_qmaster for {arch}. Check sandbox.grid_root.")
    libraries, tools = layout.CELL / "lib" / arch, layout.CELL / "utilbin" / arch
    return Programs(
        libraries / "libdrmaa.so",
        libraries,
        tools / "spoolinit",
        tools / "spooldefaults",
        layout.CELL / "util/resources",
    )


def _from_debian() -> Programs:
    util = layout.PACKAGES / "usr/share/gridengine/util"
    arch = system.run(str(util / "arch")).strip()
    (binaries := layout.CELL / "bin" / arch).mkdir(parents=True)
    for program in (*_DEBIANS.glob("q*"), *_DEBIANS.glob("sge_*")):
        (binaries / program.name).symlink_to(program)
    for name in ("lib", "utilbin"):
        (layout.CELL / name).mkdir()
        (layout.CELL / name / arch).symlink_to(_DEBIANS)
    return Programs(
        Path("/usr/lib/gridengine-drmaa/lib/libdrmaa.so.1.0"),
        _DEBIANS,
        _DEBIANS / "spoolinit",
        _DEBIANS / "spooldefaults.bin",
        util / "resources",
    )
