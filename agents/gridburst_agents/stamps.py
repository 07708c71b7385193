"""Say which job wrote what, since several runs may use one folder."""

import os
import re

NO_JOB = 0
LOG_STAMP = re.compile(r"Job ([0-9]{1,15}):(?: |$)")
"""In a shared log, the lines from one of these to the next are that job's."""


def this_job() -> int:
    """Return Grid Engine's number for the job that this process is in, or `NO_JOB`."""
    number = os.environ.get("JOB_ID", "")
    return int(number) if re.fullmatch(r"[0-9]{1,15}", number) else NO_JOB
