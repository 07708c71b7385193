"""Who may start jobs on a node. A node is closed to every job that no permit lets in."""

from typing import NamedTuple

from gridburst.cluster.queue import Request
from gridburst.common.units import Seconds


class JobClass(NamedTuple):
    """The jobs that a resource quota cannot tell apart."""

    owner: str
    project: str | None
    is_parallel: bool

    @classmethod
    def of(cls, request: Request) -> "JobClass":
        return cls(request.owner, request.project, request.environment is not None)


class Permit(NamedTuple):
    """Lets one class of jobs use so many of a node's slots, counting those that it has."""

    job_class: JobClass
    slots: int
    time_limit: Seconds | None  # the longest `h_rt`. Grid Engine lets in a job without one too

    def merged(self, other: "Permit") -> "Permit":
        """Return a permit for the slots of both, and the longer time."""
        limit = self.time_limit and other.time_limit and max(self.time_limit, other.time_limit)
        return Permit(self.job_class, self.slots + other.slots, limit)


def is_within(request: Request, time_limit: Seconds | None) -> bool:
    """Whether Grid Engine would let a job past this limit on `h_rt`."""
    return not (time_limit and request.time_limit) or request.time_limit <= time_limit
