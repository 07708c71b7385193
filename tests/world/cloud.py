"""EC2 as boto3's client shows it, with instances that behave like nodes."""

import json
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import formatdate
from itertools import count

from botocore.exceptions import ClientError, ReadTimeoutError

from gridburst.common.units import utc

LISTED_AFTER_END = 3600
BUCKETS = {  # size and refill a second, from EC2's guide to API throttling
    "launch calls": (5, 2),
    "launched": (1000, 2),
    "termination calls": (100, 5),
    "terminated": (1000, 20),
}


def error(code, status=400, message="no"):
    response = {"Error": {"Code": code, "Message": message}}
    return ClientError(response | {"ResponseMetadata": {"HTTPStatusCode": status}}, "call")


def timeout():
    return ReadTimeoutError(endpoint_url="fake")


@dataclass(eq=False)
class Box:
    """An instance, and what its agent knows."""

    id: str
    request: dict
    address: str
    started_at: int
    listed_at: int
    ended_at: int | None = None
    end_code: str = ""
    stopped: bool = False
    protected: bool = False
    hung: bool = False  # its agent does nothing, not even power off
    flush_seconds: int = 0  # for which its power-off waits on a dead mount
    cut_off: bool = False
    was_struck: bool = False  # by a fault of its own
    fault: str | None = None
    spot_notice: bool = False
    enrolled: bool = False
    beats: int = 0
    reports: dict = field(default_factory=dict)  # the optional fields of its heartbeats
    orders: object = None  # the last answer
    brief: dict = field(init=False)

    def __post_init__(self):
        self.tags = {t["Key"]: t["Value"] for t in self.request["TagSpecifications"][0]["Tags"]}
        self.host = "ip-" + self.address.replace(".", "-")
        self.secret = f"secret of {self.id}"
        self.brief = json.loads(self.request["UserData"].splitlines()[2])
        self.lease_until = self.brief["lease_until"]
        self.needed_at = self.started_at

    @property
    def on(self):
        return self.ended_at is None

    @property
    def off_at(self):
        return self.lease_until - self.brief["shutdown_seconds"]


class FakeEC2Client:
    def __init__(self, world):
        self.world = world
        self.boxes = {}
        self.calls = []
        self.errors = defaultdict(deque)  # by call: raised instead of acting
        self.lost_replies = 0  # launches that act, and then time out
        self.listing_lag = 0
        self.listing_stagger = 0  # by how much later each instance of a call is listed
        self.capacity = deque()  # the instances that there are for each of the next launches
        self.quota = math.inf  # a call that would pass it launches nothing
        self.throttled = 0
        self.subnet_size = 2043
        self.down = False
        self.refuses_tags = False
        self.image = {}  # further fields of its description
        self.tunnels = {"198.51.100.1": ("UP", 1), "198.51.100.2": ("UP", 1)}  # with their routes
        self.stamps_ends = True
        self.spot_prices = {}  # by the moment from which each holds
        self.on_launch = lambda box: None
        self._by_token = {}
        self._buckets = {name: (size, -math.inf) for name, (size, _) in BUCKETS.items()}

    def running(self):
        return [box for box in self.boxes.values() if box.on]

    def end(self, box, code, at=None):
        if box.on:
            box.ended_at, box.end_code = max(at or self.world.now, box.started_at), code
            self.world.grid.host_died(box.host)

    def run_instances(self, **request):
        self._enter("run_instances", request)
        self._take({"launch calls": 1, "launched": request["MaxCount"]})
        token = request.get("ClientToken")
        boxes = self._by_token.get(token, []) if token else []
        if any(box.request != request for box in boxes):
            raise error("IdempotentParameterMismatch")
        if not all(box.on for box in boxes):
            raise error("IdempotentInstanceTerminated")
        boxes = self._by_token[token] = boxes or self._launch(request)
        self.world.step("launched")
        if self.lost_replies:
            self.lost_replies -= 1
            raise timeout()
        return {"Instances": list(map(self._describe, boxes))}

    def create_tags(self, Resources, Tags):
        if self.down or self.refuses_tags:
            raise timeout()
        for id_ in Resources:
            self.boxes[id_].tags |= {tag["Key"]: tag["Value"] for tag in Tags}

    def terminate_instances(self, InstanceIds, SkipOsShutdown=False):
        self._enter("terminate_instances", InstanceIds)
        self._take({"termination calls": 1, "terminated": len(InstanceIds)})
        boxes = [self.boxes.get(id_) for id_ in InstanceIds]
        if not all(box and self._listed(box) for box in boxes):
            raise error("InvalidInstanceID.NotFound")
        for box in (box for box in boxes if box.protected):
            raise error("OperationNotPermitted", message=f"'{box.id}' may not be terminated.")
        changes = [
            {
                "InstanceId": box.id,
                "PreviousState": self._describe(box)["State"],
                "CurrentState": {"Name": "shutting-down"},
            }
            for box in boxes
        ]
        for box in boxes:
            self.world.notice_termination(box)
            self.end(box, "Client.UserInitiatedShutdown")
            box.stopped = False
        self.world.step("terminated")
        return {"TerminatingInstances": changes}

    def get_paginator(self, _):
        return self

    def paginate(self, Filters, PaginationConfig=None, **spot_query):
        if spot_query:
            self._enter("describe_spot_price_history", spot_query)
            changes = self.spot_prices.items()
            history = [{"Timestamp": utc(at), "SpotPrice": price} for at, price in changes]
            return [{"SpotPriceHistory": history}]
        self._enter("describe_instances", Filters)
        wanted, *in_use = Filters
        key, (value,) = wanted["Name"].removeprefix("tag:"), wanted["Values"]
        boxes = [b for b in self.boxes.values() if b.tags.get(key) == value and self._listed(b)]
        boxes = [b for b in boxes if not in_use or b.on or b.stopped]
        headers = {"HTTPHeaders": {"date": formatdate(self.world.now, usegmt=True)}}
        reservation = {"Instances": list(map(self._describe, boxes))}
        return [{"Reservations": [reservation], "ResponseMetadata": headers}]

    def describe_subnets(self, SubnetIds):
        self._enter("describe_subnets", SubnetIds)
        used = Counter(box.request["NetworkInterfaces"][0]["SubnetId"] for box in self.running())
        free = {id_: self.subnet_size - used[id_] for id_ in SubnetIds}
        return {"Subnets": [{"SubnetId": s, "AvailableIpAddressCount": n} for s, n in free.items()]}

    def describe_vpn_connections(self, VpnConnectionIds):
        self._enter("describe_vpn_connections", VpnConnectionIds)
        telemetry = [
            {"OutsideIpAddress": address, "Status": status, "AcceptedRouteCount": routes}
            for address, (status, routes) in self.tunnels.items()
        ]
        return {"VpnConnections": [{"State": "available", "VgwTelemetry": telemetry}]}

    def describe_images(self, ImageIds):
        self._enter("describe_images", ImageIds)
        mapping = {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 16}}
        image = {"RootDeviceName": "/dev/xvda", "BlockDeviceMappings": [mapping]}
        return {"Images": [{"ImageId": ImageIds[0]} | image | self.image]}

    def get_console_output(self, InstanceId, Latest=False):
        self._enter("get_console_output", InstanceId)
        box = self.boxes[InstanceId]
        lease = f"\r\ngridburst-node: paid until {box.lease_until}.\r\n" if box.beats else ""
        return {"Output": f"console of\0 {InstanceId}{lease}"}

    def _enter(self, name, argument):
        self.world.step(name)
        self.calls.append((name, argument))
        if self.down:
            raise timeout()
        if self.errors[name]:
            raise self.errors[name].popleft()

    def _launch(self, request):
        taken, now, boxes = {each.address for each in self.running()}, self.world.now, []
        if len(taken) + request["MaxCount"] > self.quota:
            raise error("VcpuLimitExceeded")
        free = (a for n in count(4) if (a := f"10.0.{n // 256}.{n % 256}") not in taken)
        most = min(request["MaxCount"], self.capacity.popleft() if self.capacity else math.inf)
        for number in range(most):
            # The last is listed first, so that nothing can rely on their order.
            listed_at = now + self.listing_lag + self.listing_stagger * (number < most - 1)
            box = Box(f"i-{len(self.boxes):04}", request, next(free), now, listed_at)
            self.boxes[box.id] = box
            boxes.append(box)
            self.on_launch(box)
        return boxes

    def _take(self, wanted):
        now, left = self.world.monotonic(), {}
        for name, tokens in wanted.items():
            (size, refill), (had, then) = BUCKETS[name], self._buckets[name]
            left[name] = min(had + refill * (now - then), size) - tokens, now
        if any(tokens < -1e-3 for tokens, _ in left.values()):
            self.throttled += 1
            raise error("RequestLimitExceeded", 503)
        self._buckets |= left

    def _listed(self, box):
        forgotten = not (box.on or box.stopped) and self.world.now > box.ended_at + LISTED_AFTER_END
        return self.world.now >= box.listed_at and not forgotten

    def _describe(self, box):
        described = {
            "InstanceId": box.id,
            "LaunchTime": datetime.fromtimestamp(box.started_at, UTC),
            "Tags": [{"Key": key, "Value": value} for key, value in box.tags.items()],
            "Placement": {"AvailabilityZone": "us-east-1a"},
        }
        if box.on:
            return described | {"State": {"Name": "running"}, "PrivateIpAddress": box.address}
        state = "terminated" if self.world.now > box.ended_at else "shutting-down"
        stamp = f"({datetime.fromtimestamp(box.ended_at, UTC):%Y-%m-%d %H:%M:%S} GMT)"
        return described | {
            "State": {"Name": "stopped" if box.stopped else state},
            "StateReason": {"Code": box.end_code, "Message": box.end_code},
            "StateTransitionReason": f"User initiated {stamp if self.stamps_ends else ''}",
        }
