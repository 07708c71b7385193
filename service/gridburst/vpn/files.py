"""Write configuration files, of which some are secret."""

import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from gridburst.common.errors import Invalid


@dataclass(frozen=True, slots=True)
class File:
    path: PurePosixPath  # under /etc
    mode: int
    text: str = field(repr=False)

    @property
    def public_text(self) -> str | None:
        """None if only its owner may read it."""
        return self.text if self.mode & stat.S_IROTH else None


def write_files(files: Sequence[File], out: Path) -> None:
    """Nothing is replaced until all are written, in a folder that nobody else may enter."""
    try:
        for file in files:
            (out / file.path).parent.mkdir(parents=True, exist_ok=True)
            if (out / file.path).is_dir():
                raise Invalid(f"{out / file.path} is a folder. Move it, or choose another --out.")
        with TemporaryDirectory(prefix=".gridburst-", dir=out) as folder:
            staged = {Path(folder, str(number)): file for number, file in enumerate(files)}
            for path, file in staged.items():
                path.write_text(file.text)
                path.chmod(file.mode)
            for path, file in staged.items():
                path.replace(out / file.path)
    except OSError as error:
        raise Invalid(f"Cannot write in {out}: {error.strerror}. Choose another --out.") from error
