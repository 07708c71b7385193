"""Run Grid Engine's commands against one cell."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from gridburst.common.errors import Unavailable
from gridburst.common.settings import Grid
from gridburst.grid.flavours import Flavour, flavour_of
from gridburst_agents.node.execd import own_programs

NONE_DEFINED = ("no ", "No ")


class Cell:
    def __init__(self, settings: Grid) -> None:
        self.settings = settings
        self.common = settings.root / settings.cell / "common"

    @cached_property
    def flavour(self) -> Flavour:
        return flavour_of(self.run("qconf", "-help"))

    @cached_property
    def accounting_file(self) -> Path:
        if not self.flavour.writes_json:
            return self.common / "accounting"
        is_old = re.search(r"(?i)old_accounting=(true|1)", self.show("-sconf")["reporting_params"])
        return self.common / ("accounting" if is_old else "accounting.jsonl")

    def environment(self) -> dict[str, str]:
        """Return a Grid Engine client's whole environment, with none of the service's variables."""
        return {
            "SGE_ROOT": str(self.settings.root),
            "SGE_CELL": self.settings.cell,
            "SGE_QMASTER_PORT": str(self.settings.qmaster_port),
            "SGE_EXECD_PORT": str(self.settings.execd_port),
            "PATH": os.pathsep.join(
                [*own_programs(self.settings.root), "/usr/local/bin", "/usr/bin", "/bin"]
            ),
        }

    def run(self, *command: str, harmless: tuple[str, ...] = ()) -> str:
        """Return a command's output. Ignore a failure whose first line has a `harmless` phrase."""
        try:
            done = subprocess.run(
                command,
                env=self.environment() | {"SGE_SINGLE_LINE": "1", "TZ": "UTC"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=self.settings.timeout,
            )
        except FileNotFoundError as error:
            raise Unavailable(
                f"{command[0]} was not found. Install Grid Engine's clients, or set grid.root."
            ) from error
        except subprocess.TimeoutExpired as error:
            raise Unavailable(
                f"{command[0]} got no answer in {self.settings.timeout} s. Is sge_qmaster up?"
            ) from error
        complaints = (done.stderr or done.stdout).strip().splitlines()
        excused = complaints and any(phrase in complaints[0] for phrase in harmless)
        if done.returncode and not excused:
            raise Unavailable(f"{' '.join(command[:2])} failed: {' '.join(complaints)[:500]}")
        return done.stdout

    def show(self, *arguments: str) -> dict[str, str]:
        """Return the fields of a configuration object, as `qconf -s…` prints them."""
        return fields_of(self.run("qconf", *arguments))

    def names(self, flag: str) -> list[str]:
        """Return what `qconf -s…l` lists. With nothing to list, it fails with a sentence."""
        lines = self.run("qconf", flag, harmless=NONE_DEFINED).splitlines()
        return [line for line in lines if " " not in line]

    def jobs_in_state(self, state: str) -> set[str]:
        return set(re.findall(r"(?m)^ *(\d+) ", self.run("qstat", "-s", state, "-u", "*")))

    def load(self, flag: str, *objects: Mapping[str, object]) -> None:
        """Add or replace configuration objects, with one `qconf -A…` or `-M…`.

        If it fails for some, the others may have been loaded.
        """
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, str(number)) for number in range(len(objects))]
            for file, fields in zip(files, objects, strict=True):
                file.write_text("".join(f"{name} {value}\n" for name, value in fields.items()))
            self.run("qconf", *(word for file in files for word in (flag, str(file))))

    def load_text(self, flag: str, text: str, *names: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "object")).write_text(text)
            self.run("qconf", flag, str(file), *names)


def fields_of(text: str) -> dict[str, str]:
    lines = (line.split(None, 1) for line in text.splitlines())
    return {words[0]: words[1].strip() for words in lines if len(words) == 2}
