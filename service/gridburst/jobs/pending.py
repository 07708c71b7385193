"""Keep what the last tick said of every job in the queue."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from sqlalchemy.orm import Session

from gridburst.cluster.queue import Queue
from gridburst.cluster.reasons import Code, PendingReason, because
from gridburst.cluster.tasks import Tasks
from gridburst.common.units import Moment
from gridburst.store.database import site_row


class Told(NamedTuple):
    """A reason as it is stored. The code is left out, so that codes may be renamed."""

    text: str
    next_step: str
    node_helps: bool
    has_slot: bool

    @classmethod
    def of(cls, reason: PendingReason) -> Self:
        return cls(reason.text, reason.next_step, reason.code.node_helps, reason.code.has_slot)


@dataclass(frozen=True, slots=True)
class Digest:
    at: Moment
    newest: int
    groups: list[Any]

    @classmethod
    def read(cls, session: Session) -> Self | None:
        """Return None if the last tick could not read the queue."""
        stored = site_row(session).pending_reasons
        return cls(**stored) if stored else None

    def of_owner(self, user: str | None) -> Iterator[tuple[Told, Tasks]]:
        """Yield each reason with the numbers of this user's jobs that have it, or of everyone's."""
        for owner, told, numbers in self.groups:
            if user in (None, owner):
                yield Told(*told), Tasks.parse(numbers)


def digest(queue: Queue, said: Mapping[int, PendingReason], read_at: Moment) -> dict[str, Any]:
    """Group the jobs by owner and reason, as ranges, so that a long queue takes little room."""
    groups: dict[tuple[str, PendingReason], set[int]] = defaultdict(set)
    for work in queue.all_work():
        groups[work.request.owner, said.get(work.job, because(Code.RUNNING))].add(work.job)
    return {
        "at": read_at,
        "newest": max(map(max, groups.values()), default=0),
        "groups": [[owner, Told.of(v), str(Tasks.of(each))] for (owner, v), each in groups.items()],
    }
