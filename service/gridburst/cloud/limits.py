"""EC2's token buckets, as its guide to API throttling gives them.

They are for an account and region, so other tools draw on them too, and a call may still be
throttled.
"""

from typing import NamedTuple


class Bucket(NamedTuple):
    """A bucket's state is one number: the moment at which it was, or will be, empty."""

    burst: int
    per_second: int

    def tokens(self, empty_at: float, now: float) -> int:
        return int(max(min((now - empty_at) * self.per_second, self.burst), 0))

    def after_taking(self, count: int, empty_at: float, now: float) -> float:
        return max(empty_at, now - self.burst / self.per_second) + count / self.per_second


LAUNCH_CALLS = Bucket(burst=5, per_second=2)
LAUNCHED_INSTANCES = Bucket(burst=1000, per_second=2)
TERMINATED_INSTANCES = Bucket(burst=1000, per_second=20)
