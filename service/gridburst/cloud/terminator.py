"""Terminate instances in batches, although one that is unknown or protected fails a whole call."""

import math
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from gridburst.cloud.limits import TERMINATED_INSTANCES
from gridburst.cloud.refusals import Blame, answering, refusal
from gridburst.common.errors import Unavailable

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

INSTANCES_PER_CALL = 100
_BILLING = ("pending", "running")
_ENDED = ("shutting-down", "terminated")


class Terminator:
    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._empty_at = -math.inf
        self._suspected_at: dict[str, float] = {}  # by instance: each now goes alone, and last

    def terminate(self, client: "EC2Client", instances: Sequence[str]) -> set[str]:
        ended, failure, calls = set[str](), None, deque(self._calls_for(instances))
        while calls and (batch := self._allowed(calls.popleft())):
            try:
                with answering("terminate instances"):
                    ended |= self._call(client, batch)
            except Unavailable as error:
                if not (suspects := _suspects(error.__cause__, batch)):
                    failure = error
                    break
                self._suspected_at |= dict.fromkeys(suspects, self._monotonic())
                if len(batch) > 1:
                    calls += self._calls_for(batch)
                elif "InvalidInstanceID.NotFound" not in str(error):
                    failure = error
        if failure and not ended:
            raise failure
        return ended

    def _calls_for(self, instances: Sequence[str]) -> list[list[str]]:
        suspected_at, size = self._suspected_at, INSTANCES_PER_CALL
        sound = [each for each in instances if each not in suspected_at]
        alone = sorted(suspected_at.keys() & instances, key=lambda id_: (suspected_at[id_], id_))
        return [sound[n : n + size] for n in range(0, len(sound), size)] + [[id_] for id_ in alone]

    def _allowed(self, batch: list[str]) -> list[str]:
        bucket, now = TERMINATED_INSTANCES, self._monotonic()
        allowed = batch[: bucket.tokens(self._empty_at, now)]
        self._empty_at = bucket.after_taking(len(allowed), self._empty_at, now)
        return allowed

    def _call(self, client: "EC2Client", batch: Sequence[str]) -> set[str]:
        # An orderly shutdown would wait for a dead file server, and so would requeueing.
        reply = client.terminate_instances(InstanceIds=batch, SkipOsShutdown=True)
        for instance in batch:
            self._suspected_at.pop(instance, None)
        return {
            change["InstanceId"]
            for change in reply["TerminatingInstances"]
            if change["PreviousState"]["Name"] in _BILLING
            and change["CurrentState"]["Name"] in _ENDED
        }


def _suspects(error: BaseException | None, batch: Sequence[str]) -> set[str]:
    """Return the instances that may have caused an error. None did, if any call would fail."""
    if not isinstance(error, ClientError):
        return set()
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    refused = refusal(error.response.get("Error", {}).get("Code", ""), status, "")
    if not refused or refused.blame is Blame.ACCOUNT:
        return set()
    return {*re.findall(r"i-\w+", str(error))} & {*batch} or {*batch}
