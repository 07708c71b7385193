"""The line that keeps a script's exit status changes nothing else that the script does."""

import os
import subprocess
from pathlib import Path

import pytest

from gridburst.grid.status_files import is_for_bourne_shell, status_file, with_status_file


def run(folder, shell, script, on_stdin=False):
    """Run a script as the shepherd does. Return its status, its output and its status file."""
    (file := folder / "script").write_text(script)
    job = {"JOB_SCRIPT": str(file), "SGE_CWD_PATH": str(folder), "SGE_TASK_ID": "undefined"}
    done = subprocess.run(
        [*shell.split(), *(["-s"] if on_stdin else [file]), "first one"],
        env=os.environ | job,
        input=script if on_stdin else "",
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    written = Path(status_file(str(folder), ".status.", 0))
    return done.returncode, done.stdout, int(written.read_text()) if written.exists() else None


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "it's $here").mkdir()
    return path


@pytest.mark.parametrize("shell", ["sh", "bash", "sh -eu", "bash -eu"])
@pytest.mark.parametrize("head", ["", "#!/bin/sh\n"])
@pytest.mark.parametrize(
    "body",
    [
        "",
        'echo "$0" "$1" $#',
        "cd /; exit 3",
        "false\necho went on",
        "exec sh -c 'exit 4'",
        "trap 'echo tidied' EXIT\nexit 5",
        "trap 'exit 6' EXIT",
        "echo before\nif then",
        "exit 0\n(( not ' a script",
        "trap 'echo warned' USR1\nkill -USR1 0\necho went on",
        "trap 'exit 7' USR1\nkill -USR1 $$\necho went on",
    ],
)
def test_a_script_does_the_same_and_writes_its_status(folder, shell, head, body):
    status, output, _ = run(folder, shell, head + body)
    noted = run(folder, shell, with_status_file(head + body, ".status."))
    assert noted == (status, output, status)


def test_a_script_on_standard_input_writes_its_status(folder):
    script = with_status_file('echo "$1"\nexit 3\n', ".status.")
    assert run(folder, "sh", script, on_stdin=True) == (3, "first one\n", 3)


def test_bash_keeps_the_line_numbers(folder):
    script = with_status_file("#!/bin/bash\n\necho $LINENO\n", ".status.")
    assert run(folder, "bash", script) == (0, "3\n", 0)


def test_a_script_that_cannot_be_followed_writes_nothing(folder):
    script = with_status_file("kill -0 $$\nexec false\n", ".status.")
    assert run(folder, "sh", script) == (1, "", None)


def test_a_file_that_cannot_be_written_changes_no_status(folder):
    assert run(folder, "bash -e", with_status_file("exit 99\n", "no/folder")) == (99, "", None)


@pytest.mark.parametrize(
    ("script", "shell", "expected"),
    [
        ("true", None, True),
        ("#!/bin/bash -l\n", "/bin/sh", True),
        ("#! /usr/bin/env zsh", None, True),
        ("#!/bin/tcsh\n", None, False),
        ("#!/usr/bin/env python3\n", "/bin/sh", False),
        ("#!/bin/sh\n", "/usr/bin/perl", False),
    ],
)
def test_only_a_bourne_shell_gets_the_line(script, shell, expected):
    assert is_for_bourne_shell(script, shell) is expected
