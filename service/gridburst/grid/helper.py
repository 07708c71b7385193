"""The process that acts as one Unix user: it holds their DRMAA session and reads their files.

It answers one line of JSON with one line of JSON, and starts with a clean environment, so a
script's `#$ -V` finds nothing of the service's. libdrmaa is loaded here and nowhere else.

libdrmaa keeps each client JSV that it has met until its process ends, and runs them all on every
later job. So a job that names one goes in by `qsub`, and the others through the session. Where
libdrmaa would have a job deleted rather than left in Eqw, all go in by `qsub`.
"""

import errno
import json
import os
import pwd
import re
import select
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gridburst.cluster.tasks import SINGLE, Tasks
from gridburst.common.errors import GridburstError, Invalid, NotFound, Unavailable
from gridburst.grid.script import ONLY_A_CHECK, HiddenOptions, Submission, Understood

IDLE_SECONDS = 600
"""The helper exits after this long unused, since qmaster allows only so many DRMAA sessions."""
# Without this, a job that `qsub` would leave in Eqw is deleted, and its dependents start.
_ALLOW_EQW = {"SGE_DRMAA_ALLOW_JOB_ERROR_STATE": "1"}
# Grid Engine's messages for a request or a reply that was lost. `qsub` exits with 1 for these
# and for refusals alike.
_NO_CONTACT = re.compile(
    r"^(?:error: |Unable to run job: )*(?:Unable to initialize environment|commlib error"
    r"|unable to (?:contact|send message to) qmaster|failed (?:sending|receiving) gdi request"
    r"|error unpacking gdi request|GDI mismatch)",
    re.MULTILINE,
)
_REFUSALS = {
    "Authorization",
    "ConflictingAttributeValues",
    "DeniedByDrm",
    "InvalidArgument",
    "InvalidAttributeFormat",
    "InvalidAttributeValue",
    "UnicodeEncodeError",
}
_QSUB_TRY_LATER = 25
_JOB_LIMIT = "jobs are allowed per"  # for which Open Cluster Scheduler 9.1 exits with 1 instead
# qmaster refuses some names with an empty answer, which it never gives for a job that it took.
_NO_REASON = "Error reading answer list from qmaster"
_BAD_NAME = (
    "Grid Engine refuses a job name with a space, a control character or a letter outside ASCII, "
    "and the same in -A, -P, -pe and -ckpt. Without `#$ -N`, the file's name is the job's."
)


class Helper:
    def __init__(
        self, drmaa: Any, account: pwd.struct_passwd, cell: dict[str, str], reply_fd: int
    ) -> None:
        self._reply_fd = reply_fd
        self._drmaa = drmaa
        self._session: Any = None
        self.must_exit = False  # libdrmaa may hold a JSV, so this process must submit no more
        self._stage: tempfile.TemporaryDirectory[str] | None = None
        self._cell = {name: value for name, value in cell.items() if name.startswith("SGE_")}
        self._home = account.pw_dir
        self._login = {
            "HOME": account.pw_dir,
            "USER": account.pw_name,
            "LOGNAME": account.pw_name,
            "SHELL": account.pw_shell,
            "PATH": cell["PATH"],
        }
        self._request_files = (
            Path(cell["SGE_ROOT"], cell["SGE_CELL"], "common/sge_request"),
            Path(account.pw_dir, ".sge_request"),
            Path(".sge_request"),
        )
        self._set_environment(self._login)

    def verify(self, **fields: Any) -> dict[str, Any]:
        submission = Submission(**fields)
        with self._staged(submission) as script:
            hidden = HiddenOptions.find(submission.script, self._request_files)
            if hidden.verify:
                raise Invalid(ONLY_A_CHECK)  # our own -verify would hide it, and DRMAA ignores it
            done = self._qsub(["-verify", script], self._login)
        if done.returncode:
            raise _qsub_failure(done)
        understood = Understood.parse(done.stdout, self._home)
        if re.search(r"\s", understood.name) and not hidden.jsv:  # a JSV may fix the name
            raise Invalid(_BAD_NAME)
        return asdict(understood)

    def submit(self, native_options: str, tasks: str, by_qsub: bool, **fields: Any) -> int:
        """Return the job's number. Raises `Invalid` if refused, `Unavailable` if it may exist."""
        submission = Submission(**fields)
        with self._staged(submission) as script:
            hidden = HiddenOptions.find(submission.script, self._request_files)
            # Nothing can switch off `-sync y`, under which qsub would stay until the job ends.
            if not hidden.sync and (by_qsub or hidden.jsv or not self._has_session()):
                return self._submit_by_qsub(submission, script, native_options)
            try:
                return self._submit_by_drmaa(submission, script, native_options, tasks)
            finally:
                # A request file may have been edited meanwhile.
                now = HiddenOptions.find(submission.script, self._request_files)
                self.must_exit = hidden.jsv or now.jsv

    def status(self, ids: list[str]) -> dict[str, str]:
        """Return DRMAA's state of each job or task that qmaster still knows."""
        session, states = self._open_session(), {}
        for id_ in ids:
            with suppress(self._drmaa.errors.InvalidJobException):
                states[id_] = session.jobStatus(id_)
        return states

    def cancel(self, job: int) -> None:
        try:
            self._open_session().control(str(job), self._drmaa.JobControlAction.TERMINATE)
        except self._drmaa.errors.InvalidJobException as error:
            raise NotFound(f"Grid Engine no longer has job {job}.") from error

    def read(self, path: str, name_if_folder: str, offset: int, limit: int) -> tuple[str, int, int]:
        """Return part of a file as Latin-1, for JSON's sake, its offset, and the file's size."""
        file = Path(path)
        try:
            file = file / name_if_folder if file.is_dir() else file
            # Without O_NONBLOCK, opening a named pipe would hang this user's helper.
            with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
                if not stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
                    raise NotFound(f"{file} is not an ordinary file, so there is no output.")
                start = stream.seek(offset if offset >= 0 else max(status.st_size + offset, 0))
                return stream.read(limit).decode("latin-1"), start, status.st_size
        except OSError as error:
            raise NotFound(f"Cannot read {file}: {error.strerror}.") from error

    def size(self, path: str) -> int:
        try:
            size = Path(path).stat().st_size
        except OSError as error:
            raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
        if not os.access(path, os.R_OK):
            raise Invalid(f"{self._login['USER']} may not read {path}.")
        return size

    def make_folder(self, path: str) -> None:
        try:
            Path(path).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Invalid(f"Cannot make the folder {path}: {error.strerror}.") from error

    def remove(self, folder: str, pattern: str) -> None:
        with suppress(OSError):
            for file in Path(folder).glob(pattern):
                file.unlink()

    def close(self) -> None:
        if self._session:
            self._session.exit()

    def exit_on_hangup(self) -> None:
        """Kill this process group once the service closes the socket, even if a call is stuck.

        The service has then given up, and will look for the job. qsub and any JSV are killed too,
        or they would pile up and could still submit the job.
        """
        hangup = select.poll()
        hangup.register(sys.stdin, select.POLLRDHUP)
        hangup.poll()
        try:
            if self._stage:
                self._stage.cleanup()
            time.sleep(0.5)  # for an orderly end
        finally:
            os.killpg(0, signal.SIGKILL)

    def _submit_by_qsub(self, submission: Submission, script: str, native_options: str) -> int:
        arguments = ["-terse", *native_options.split(), script, *submission.args]
        done = self._qsub(arguments, submission.env or self._login)
        if done.returncode < 0:
            raise Unavailable(f"qsub was ended by signal {-done.returncode}.")
        if done.returncode:
            raise _qsub_failure(done)
        # What a JSV logs comes before the job's number.
        if number := re.search(rb"(?m)^(\d+)(\.\S+)?\n\Z", done.stdout):
            return int(number[1])
        if re.search(rb"(?m)^verification: ", done.stdout):  # a JSV has set -w
            raise Invalid(ONLY_A_CHECK)
        raise Unavailable("qsub succeeded, but gave no job number.")

    def _submit_by_drmaa(
        self, submission: Submission, script: str, native_options: str, tasks: str
    ) -> int:
        session, errors = self._open_session(), self._drmaa.errors
        template = session.createJobTemplate()
        try:
            template.remoteCommand = script
            template.args = submission.args
            template.nativeSpecification = native_options
            # libdrmaa takes -V, -v and SGE_O_PATH from this process, as qsub would.
            self._set_environment((submission.env or self._login) | _ALLOW_EQW)
            if Tasks.parse(tasks) == SINGLE:
                return int(session.runJob(template))
            (span,) = Tasks.parse(tasks).ranges  # runJob would silently drop -t
            ids = session.runBulkJobs(template, span.start, span.stop - 1, span.step)
            return int(ids[0].partition(".")[0])
        except (errors.DrmaaException, UnicodeError) as error:
            raise drmaa_failure(error) from error
        finally:
            self._set_environment(self._login)
            session.deleteJobTemplate(template)

    def _qsub(
        self, arguments: list[str], environment: dict[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        program = shutil.which("qsub", path=self._login["PATH"])
        if not program:
            raise Unavailable(
                "qsub was not found. Install Grid Engine's clients, or set grid.root."
            )
        try:
            return subprocess.run(
                [program, *arguments],
                env=environment | self._cell,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=[self._reply_fd],  # lets the service detect an unkillable qsub
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise Invalid("The arguments and the environment are too large for qsub.") from None
            raise

    def _has_session(self) -> bool:
        """Try to open a session. qmaster limits them; qsub needs none, and explains a refusal."""
        with suppress(self._drmaa.errors.DrmaaException):
            self._open_session()
        return self._session is not None

    def _open_session(self) -> Any:
        if not self._session:
            session = self._drmaa.Session()
            session.initialize()
            self._session = session
        return self._session

    def _set_environment(self, environment: dict[str, str]) -> None:
        os.environ.clear()
        os.environ.update(environment | self._cell)

    @contextmanager
    def _staged(self, submission: Submission) -> Iterator[str]:
        """Write the script to a temporary file, and enter its workdir. qmaster keeps a copy."""
        try:
            os.chdir(submission.workdir)
        except OSError as error:
            raise Invalid(
                f"{self._login['USER']} cannot enter {submission.workdir} on the service's host: "
                f"{error.strerror}."
            ) from error
        try:
            self._stage = tempfile.TemporaryDirectory(prefix=f"gridburst-{submission.key}-")
            with self._stage as folder:
                script = Path(folder, submission.name)
                script.write_bytes(submission.script.encode())
                yield str(script)
        finally:
            os.chdir("/")


def drmaa_failure(error: Exception) -> GridburstError:
    """Classify a submission's error: `Invalid` if no job was made, else `Unavailable`."""
    if isinstance(error, UnicodeDecodeError):  # Python's drmaa then loses the error's class
        return _error_from_message(error.object.decode(errors="replace").strip())
    message, kind = _message(error), type(error).__name__.removesuffix("Exception")
    if kind == "TryLater":
        return _try_later(message)
    if kind in _REFUSALS or _NO_REASON in message:
        return _error_from_message(message)
    return Unavailable(message)


def _qsub_failure(done: subprocess.CompletedProcess[bytes]) -> GridburstError:
    output = (done.stderr or done.stdout).decode(errors="replace").strip()
    if_silent = f"qsub cannot read the script: it ended with {done.returncode}."
    message = output.removesuffix("\nExiting.") or if_silent
    says_later = done.returncode == _QSUB_TRY_LATER or _JOB_LIMIT in message
    is_over_a_limit = says_later and not _NO_CONTACT.search(message)
    return _try_later(message) if is_over_a_limit else _error_from_message(message)


def _try_later(message: str) -> Invalid:
    return Invalid(f"{message.rstrip('.')}. Submit it again later.")


def _error_from_message(message: str) -> GridburstError:
    if _NO_CONTACT.search(message):
        return Unavailable(message)
    return Invalid(f"{message}. {_BAD_NAME}" if _NO_REASON in message else message)


def main() -> None:
    # Replies get a descriptor of their own, since libdrmaa prints warnings to standard output.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if os.getpgrp() != os.getpid():  # as under sudo, which must not be killed with our group
        os.setpgid(0, 0)
    opening = json.loads(sys.stdin.readline())
    account = pwd.getpwnam(opening["user"])
    try:
        drmaa = _load_drmaa(opening["library"])
        helper = Helper(drmaa, _switch_to(account), opening["cell"], replies.fileno())
    except Unavailable as error:
        print(json.dumps(_failure(error)), file=replies, flush=True)
        return
    print(json.dumps({"value": None}), file=replies, flush=True)
    threading.Thread(target=helper.exit_on_hangup, daemon=True).start()

    while select.select([sys.stdin], [], [], IDLE_SECONDS)[0] and (line := sys.stdin.readline()):
        request = json.loads(line)
        try:
            reply = {"value": getattr(helper, request["call"])(**request["arguments"])}
        except Exception as error:
            reply = _failure(error)
        print(json.dumps(reply | {"last": helper.must_exit}), file=replies, flush=True)
    helper.close()


def _load_drmaa(library: str) -> Any:
    os.environ["DRMAA_LIBRARY_PATH"] = library
    try:
        import drmaa
    except (OSError, RuntimeError) as error:
        raise Unavailable(
            f"libdrmaa cannot be loaded ({error}). Install it (on Debian: gridengine-drmaa1.0), "
            "or set grid.drmaa_library."
        ) from error
    return drmaa


def _switch_to(account: pwd.struct_passwd) -> pwd.struct_passwd:
    """Drop root for the account. This follows the imports, whose files the user may not see."""
    if os.getuid() != account.pw_uid:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    return account


def _failure(error: Exception) -> dict[str, Any]:
    kind = type(error) if isinstance(error, GridburstError) else Unavailable
    return {"error": kind.__name__, "message": _message(error)}


def _message(error: Exception) -> str:
    return re.sub(r"^code \d+: ", "", str(error)).strip()


if __name__ == "__main__":
    main()
