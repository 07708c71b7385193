"""Have a script write its exit status to a file, where accounting would lose it.

Before 9.1.5, Open Cluster Scheduler's `sge_execd` overwrites a tightly integrated job's exit status
with 0 (its bug CS-2632). Only a file that holds 0 then shows success, so a script that cannot
write one is never taken to have succeeded.
"""

import re
from pathlib import PurePosixPath

_BOURNE_SHELL = re.compile(r"(?:^|[/\s])(?:ba|da|k|z)?sh(?:\s|$)")


def is_for_bourne_shell(script: str, shell: str | None) -> bool:
    """Whether neither `#!` nor `-S` names another language. The queue decides which one counts."""
    named = [*re.findall(r"\A#!(.*)", script), *filter(None, [shell])]
    return all(_BOURNE_SHELL.search(each) for each in named)


def with_status_file(script: str, prefix: str) -> str:
    """Add one line to a script, which writes its exit status to the file `status_file` names."""
    head = script.partition("\n")[0] + "\n" if script.startswith("#!") else ""
    line = rf'trap "echo \$? >|\"\$SGE_CWD_PATH/{prefix}\$SGE_TASK_ID\" || :" EXIT'
    # A subshell lets the script `exec` or set an EXIT trap, but would miss a signal sent to $$.
    if not (re.search(r"\bkill\b", script) and re.search(r"\$\{?\$", script)):
        rest = f'"$(tail -n +{3 if head else 2} "$0" || echo exit 126)"'
        # Grid Engine sends its warnings to the whole process group, and they are for the subshell.
        subshell = f"trap : USR1 USR2 XCPU; (eval {rest}); exit"
        line += f'; if [ "$0" = "$JOB_SCRIPT" ]; then {subshell}; fi'  # not if it came on stdin
    # A queue may run any script with csh, in which alone the test is true.
    return f"""{head}test "$?shell" = 1 || eval '{line}'\n{script[len(head) :]}"""


def status_file(directory: str, prefix: str, task: int) -> str:
    return str(PurePosixPath(directory, f"{prefix}{task or 'undefined'}"))
