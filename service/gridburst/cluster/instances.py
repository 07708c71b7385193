"""Instances and VPN tunnels, as EC2 reports them."""

from dataclasses import dataclass
from enum import StrEnum

from gridburst.common.units import Moment


class Power(StrEnum):
    ON = "on"
    STOPPED = "stopped"  # no longer runs, but its volume still bills
    GOING = "going"  # no longer bills, but may still be running jobs
    GONE = "gone"


@dataclass(frozen=True, slots=True)
class Instance:
    """An EC2 instance that carries this installation's tags."""

    id: str
    batch: str  # the first node of the call that launched it
    pool: str
    power: Power
    launched_at: Moment
    address: str | None = None
    ended_at: Moment | None = None
    end_reason: str | None = None
    reclaimed: bool = False  # EC2 took the spot instance back
    zone: str | None = None
    paid_until: Moment | None = None  # as its tag tells the backstop


@dataclass(frozen=True, slots=True)
class Tunnel:
    address: str  # of AWS's end
    up: bool  # and it has learnt the campus's routes
