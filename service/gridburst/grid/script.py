"""Read a job script's options through `qsub -verify`, so that we never disagree with qsub."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from gridburst.cluster.complexes import Complex, seconds
from gridburst.cluster.queue import Request
from gridburst.cluster.tasks import SINGLE, Tasks
from gridburst.common.errors import Invalid
from gridburst.grid import flavours

MAX_SCRIPT_BYTES = 1024 * 1024
MAX_ARRAY_TASKS = 75_000
ONLY_A_CHECK = "`-verify`, `-w v` and `-w p` ask for a check, not a job. Remove them to submit."

_VALIDATION_FLAGS = {"0": "n", "1": "w", "2": "e"}
_WAITS = ("execution_time", "jid_predecessor_list (req)")
_PLACEMENT = (
    *_WAITS,
    "hard resource_list",
    "hard_queue_list",
    "parallel environment",
    "project",
    "maximum concurrency",
    "restart",
)


@dataclass(frozen=True, slots=True)
class Submission:
    """Everything that `qsub` would be given. `key` marks the job, to find it again."""

    key: str
    script: str
    workdir: str
    name: str
    args: list[str]
    env: dict[str, str]


@dataclass(frozen=True, slots=True)
class HiddenOptions:
    """The options that `qsub -verify` does not show, found by a search of their text.

    `jsv` and `sync` err towards true, which only makes a submission slower.
    """

    jsv: bool
    sync: bool
    verify: bool

    @classmethod
    def find(cls, script: str, request_files: Iterable[Path]) -> Self:
        texts = ["\n".join(re.findall(r"(?m)^#\$(.*)", script))]
        texts += [_options_in(file) or "" for file in request_files]
        included: dict[str, str | None] = {}
        for text in texts:  # the list grows as `-@` names further files
            for name in re.findall(r"-@\s*(\S+)", _unquoted(text)):
                if name not in included:
                    included[name] = _options_in(Path(name))
                    texts.append(included[name] or "")
        options, is_partial = _unquoted("\n".join(texts)), None in included.values()
        return cls(
            jsv=is_partial or "-jsv" in options,
            sync=is_partial or "-sync" in options,
            verify=bool(re.search(r"(?m)^[^#\n]*(?<!\S)-verify(?!\S)", options)),
        )


@dataclass(frozen=True, slots=True)
class Understood:
    """A script's parsed options: those that DRMAA drops, and its output and placement."""

    name: str
    tasks: str
    native_options: str
    directory: str
    stdout: str | None
    stderr: str | None
    merged: bool
    placement: dict[str, str] = field(default_factory=dict)  # as `qsub -verify` words it
    only_tasks: str | None = None  # of a rerun, whose other tasks are deleted before it starts
    shell: str | None = None
    status_prefix: str | None = None  # of the files that its tasks write their exit statuses to

    @classmethod
    def parse(cls, verified: bytes, home: str) -> Self:
        head, _, rest = verified.partition(b"\nscript_ptr:")
        fields = _fields(head)
        # The script is echoed in the middle of the report, and may hold look-alike lines.
        fields |= _fields(rest.partition(b"\n")[2][int(fields.get("script_size", 0)) :])

        job_type = flavours.job_type(fields)
        validation = _VALIDATION_FLAGS.get(fields.get("verify_suitable_queues", "0"))
        tasks = fields.get("job-array tasks", "0")
        if "binary" in job_type:
            raise Invalid("`-b y` names a program instead of a script. Call it from the script.")
        if "immediate" in job_type:
            raise Invalid("`-now y` cannot wait for a node, and DRMAA hides its refusal. Use qsub.")
        if validation is None:
            raise Invalid(ONLY_A_CHECK)
        if tasks.startswith("0-"):
            raise Invalid("job rejected: 0 is an invalid task id")
        if len(Tasks.parse(tasks)) > MAX_ARRAY_TASKS:
            raise Invalid(f"An array may have at most {MAX_ARRAY_TASKS:,} tasks. Split it.")
        return cls(
            name=fields.get("job_name", ""),
            tasks=tasks,
            # DRMAA's own defaults are -b y (ignore the #$ lines), -w e and -shell n.
            native_options=f"-b n -w {validation} -shell {'n' if 'noshell' in job_type else 'y'}",
            directory=str(PurePosixPath(home, fields.get("cwd", ""))),
            stdout=_default_path(fields.get("stdout_path_list")),
            stderr=_default_path(fields.get("stderr_path_list")),
            merged=fields.get("merge") == "y",
            placement={name: fields[name] for name in _PLACEMENT if name in fields},
            shell=_default_path(fields.get("shell_list")),
        )

    def waits(self, script: str) -> bool:
        """Whether the job waits for a job, a date or a release. `-verify` hides some holds."""
        held = re.search(r"(?m)^#\$[^#\n]*(?<!\S)-(h|hold_jid_ad)(?!\S)", script)
        return bool(held) or not self.placement.keys().isdisjoint(_WAITS)

    @property
    def task_limit(self) -> int | None:
        return int(self.placement.get("maximum concurrency", 0)) or None

    @property
    def reruns(self) -> bool | None:
        """Whether the job is rerunnable, or None if its queue decides."""
        return {"y": True, "n": False}.get(self.placement.get("restart", ""))

    def request(self, owner: str, complexes: Mapping[str, Complex]) -> Request:
        names = {each.shortcut: name for name, each in complexes.items()}
        pairs = re.findall(r"([^,=]+)=([^,]*)", self.placement.get("hard resource_list", ""))
        resources = {names.get(name, name): value for name, value in pairs}
        environment, _, slots = self.placement.get("parallel environment", "").partition(" range:")
        bounds = [int(each) for each in re.findall(r"\d+", slots)]
        return Request(
            owner=owner,
            slots=min(bounds, default=1),
            project=self.placement.get("project"),
            time_limit=seconds(resources.get("h_rt", "")),
            environment=environment or None,
            most_slots=max(bounds, default=0),
            queues=tuple(filter(None, self.placement.get("hard_queue_list", "").split(","))),
            resources=tuple(resources.items()),
        )

    def output_path(self, stream: str, variables: dict[str, str]) -> tuple[str, str]:
        """Return the output path, and the file name that applies if that path is a folder."""
        is_error = stream == "stderr" and not self.merged
        path = (self.stderr if is_error else self.stdout) or ""
        path = re.sub(r"^~(?=/|$)", "$HOME", path)
        path = re.sub(rf"\$({'|'.join(variables)})", lambda match: variables[match[1]], path)
        suffix = "" if Tasks.parse(self.tasks) == SINGLE else f".{variables['TASK_ID']}"
        default = f"{self.name}.{'e' if is_error else 'o'}{variables['JOB_ID']}{suffix}"
        return str(PurePosixPath(self.directory, path)), default


def _options_in(file: Path) -> str | None:
    """Return a file of options without its comment lines, or None if it cannot be read."""
    try:
        with file.open(errors="replace") as stream:
            return re.sub(r"(?m)^#(?!\$).*", "", stream.read(MAX_SCRIPT_BYTES))
    except (OSError, ValueError):
        return None


def _unquoted(options: str) -> str:
    return re.sub(r"""["'\\]""", "", options)


def _fields(report: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in report.decode(errors="replace").split("\n"))
    return {flavours.suns_label(name): value.strip() for name, _, value in lines}


def _default_path(path_list: str | None) -> str | None:
    """Pick from ``HOST:FILE_HOST:PATH,…`` the path for every host, or else the first."""
    entries = [entry.split(":", 2) for entry in (path_list or "").split(",") if entry]
    entries.sort(key=lambda entry: entry[0] != "NONE")
    return entries[0][-1] if entries else None
