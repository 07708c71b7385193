"""What a member may read of the texts that a tick writes about everyone's jobs."""

import re

from gridburst.auth.tokens import Caller
from gridburst.cluster.reasons import note_on
from gridburst.jobs.pending import Digest

AN_ALARM = "Something has gone wrong, and the admins can see what."

_MASKS = {
    r"\bJob \d+": "A job",
    r"\bjob \d+": "a job",
    r"\bjobs \d[\d, -]*\d": "some jobs",
    r"\b(user|project|job):\S+ budget": r"\1's budget",
    r"\bno job of .*?:": "no job of some users:",
    r"\S+ has booked it": "a project has booked it",
}


def masked(text: str, caller: Caller) -> str:
    """Take jobs, and their owners and projects, out of what is said of a node."""
    for pattern, mask in () if caller.is_admin else _MASKS.items():
        text = re.sub(pattern, mask, text)
    return text


def own_notes(last: Digest, user: str) -> list[str]:
    """Say why this user's jobs got no node."""
    return [
        note_on(next(iter(jobs)), len(jobs), told.text)
        for told, jobs in last.of_owner(user)
        if not told.has_slot
    ]
