"""Classify EC2's refusals of a launch by what is worth trying next."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from gridburst.common.errors import GridburstError, Unavailable
from gridburst.common.units import MINUTE, Seconds

# One attempt only: the controller must see each outcome, and the next tick is the retry.
CONFIG = Config(connect_timeout=5, read_timeout=20, retries={"total_max_attempts": 1})


class Blame(Enum):
    PLACE = auto()  # this type in this subnet: another subnet or pool may do
    POOL = auto()  # the type itself: no subnet will do
    QUOTA = auto()  # the same, but fewer nodes may
    ACCOUNT = auto()  # credentials, settings or the rate of calls: nothing will do for now


class Refused(GridburstError):
    """This call launched nothing. An earlier call with its token still may have."""

    def __init__(self, message: str, blame: Blame, backoff_seconds: Seconds) -> None:
        super().__init__(message)
        self.blame = blame
        self.backoff_seconds = backoff_seconds


_KNOWN = {
    "InsufficientInstanceCapacity": (Blame.PLACE, 5 * MINUTE),
    "UnfulfillableCapacity": (Blame.PLACE, 5 * MINUTE),
    "Unsupported": (Blame.PLACE, 5 * MINUTE),
    "SpotMaxPriceTooLow": (Blame.PLACE, 5 * MINUTE),
    "InsufficientFreeAddressesInSubnet": (Blame.PLACE, 5 * MINUTE),
    "InvalidSubnetID.NotFound": (Blame.PLACE, 5 * MINUTE),
    "VcpuLimitExceeded": (Blame.QUOTA, 10 * MINUTE),
    "InstanceLimitExceeded": (Blame.QUOTA, 10 * MINUTE),
    "MaxSpotInstanceCountExceeded": (Blame.QUOTA, 10 * MINUTE),
    "InvalidParameterValue": (Blame.POOL, 10 * MINUTE),
    "InvalidParameterCombination": (Blame.POOL, 10 * MINUTE),
    "AuthFailure": (Blame.ACCOUNT, 5 * MINUTE),
    "Blocked": (Blame.ACCOUNT, 5 * MINUTE),
    "OptInRequired": (Blame.ACCOUNT, 5 * MINUTE),
    "PendingVerification": (Blame.ACCOUNT, 5 * MINUTE),
    "RequestExpired": (Blame.ACCOUNT, 5 * MINUTE),
    "RequestLimitExceeded": (Blame.ACCOUNT, 15),
}


def refusal(code: str, status: int, message: str) -> Refused | None:
    """Classify a launch error, or return None if an instance may have been launched."""
    if code in _KNOWN:
        return Refused(f"{code}: {message}", *_KNOWN[code])
    if status >= 500 or code.startswith("Idempotent"):
        return None
    # Even a missing permission may concern one pool alone, as the role for spot does.
    return Refused(f"{code}: {message}", Blame.POOL, 5 * MINUTE)


def shortage(started: int, asked_for: int) -> Refused:
    """Return what a call that was filled in part means for the rest."""
    message = f"it had only {started} of the {asked_for} instances that were asked for"
    return Refused(message, *_KNOWN["InsufficientInstanceCapacity"])


@contextmanager
def answering(doing: str) -> Iterator[None]:
    """Turn an AWS error into `Unavailable`, with a message that says what was being done."""
    try:
        yield
    except (BotoCoreError, ClientError, ResponseParserError) as error:
        raise Unavailable(f"Could not {doing}: {str(error)[:300]}") from error
