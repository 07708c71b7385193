"""The hooks by which optional capabilities take part in a tick."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Event

from sqlalchemy.orm import Session

from gridburst import optional
from gridburst.auth.tokens import Caller
from gridburst.autoscaler.decision.actions import Decision
from gridburst.autoscaler.decision.snapshot import CapacityReservation, CapacityTarget, Snapshot
from gridburst.budget.ledger import Ledger
from gridburst.cluster.queue import Request
from gridburst.common.alarms import Alarms
from gridburst.common.units import Moment, Seconds
from gridburst.site import Site


@dataclass(frozen=True, slots=True)
class Commitments:
    """What an extension has promised its users, and so what `decide` must provide for."""

    targets: Mapping[int, CapacityTarget] = field(default_factory=dict)  # by job
    reservations: tuple[CapacityReservation, ...] = ()
    typical: Mapping[tuple[str, str], Seconds] = field(default_factory=dict)  # see `Snapshot`
    requests: frozenset[Request] = frozenset()  # to read the configuration for, though none waits
    is_complete: bool = True


class Extension:
    """A capability overrides the hooks that it needs. It keeps its state in the database."""

    def __init__(self, site: Site) -> None:
        self.site = site

    def commitments(self, session: Session, now: Moment) -> Commitments:
        return Commitments()

    def release_hold(self, session: Session, ledger: Ledger, reservation: int) -> bool:
        """Free a reservation's money for one launch, in its transaction. False calls it off."""
        return False

    def after_tick(self, snapshot: Snapshot, decision: Decision, alarms: Alarms) -> None:
        """Run once the decision has been carried out. A failure is an alarm, and no more."""

    def run(self, stopping: Event) -> None:
        """Do background work on a thread of its own, for as long as the service runs."""

    def event_subject(self, session: Session, caller: Caller, name: str) -> str | None:
        """Return the subject under which events are logged for a name that is the extension's."""
        return None


@lru_cache(maxsize=1)
def load_extensions(site: Site) -> list[Extension]:
    return [module.EXTENSION(site) for module in optional.modules("gridburst.{}.extension")]


def gather_commitments(
    extensions: Iterable[Extension], session: Session, now: Moment, alarms: Alarms
) -> Commitments:
    """Merge the extensions' commitments. One that fails leaves the others' standing."""
    found = []
    for extension in extensions:
        found.append(Commitments(is_complete=False))
        with alarms.catching():
            found[-1] = extension.commitments(session, now)
    return Commitments(
        targets={job: target for each in found for job, target in each.targets.items()},
        reservations=tuple(reservation for each in found for reservation in each.reservations),
        typical={key: seconds for each in found for key, seconds in each.typical.items()},
        requests=frozenset(request for each in found for request in each.requests),
        is_complete=all(each.is_complete for each in found),
    )
