"""Launch, list and terminate this installation's instances, and no others."""

import math
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Decimal
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import boto3
from botocore.exceptions import ClientError, NoCredentialsError

from gridburst.cloud.backstop import PAID_UNTIL_TAG
from gridburst.cloud.images import check_licence, root_volume_of
from gridburst.cloud.limits import LAUNCH_CALLS
from gridburst.cloud.prices import Prices
from gridburst.cloud.refusals import CONFIG, Blame, Refused, answering, refusal
from gridburst.cloud.terminator import Terminator
from gridburst.cluster.instances import Instance, Power, Tunnel
from gridburst.common.errors import Unavailable
from gridburst.common.pools import Pool
from gridburst.common.settings import Cloud
from gridburst.common.units import MINUTE, Micros, Moment, micros

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_ec2.type_defs import InstanceTypeDef

Request = dict[str, Any]

CLUSTER_TAG = "gridburst:cluster"
INSTALLATION_TAG = "gridburst:installation"
NODE_TAG = "gridburst:node"  # the first node of the call that launched it
POOL_TAG = "gridburst:pool"

SHORTEST_MONTH_HOURS = 28 * 24

_POWER = {
    "pending": Power.ON,
    "running": Power.ON,
    "stopping": Power.STOPPED,
    "stopped": Power.STOPPED,
    "shutting-down": Power.GOING,
    "terminated": Power.GONE,
}
_END_REASONS = {
    "Client.UserInitiatedShutdown": "someone else terminated its instance",
    "Client.InstanceInitiatedShutdown": "it powered itself off",
    "Server.SpotInstanceTermination": "EC2 reclaimed the spot instance",
    "Server.SpotInstanceShutdown": "EC2 reclaimed the spot instance",
}


@dataclass(frozen=True, slots=True)
class Listing:
    ours: tuple[Instance, ...]
    foreign: int  # running under this cluster's name, for another database
    answered_at: Moment  # by AWS's clock


class EC2:
    def __init__(
        self,
        settings: Cloud,
        installation: str,
        client: "EC2Client | None" = None,
        sleep: Callable[[float], None] = time.sleep,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._given_client = client
        self._sleep, self._monotonic = sleep, monotonic
        self._settings = settings
        self._installation = installation
        self._calls_empty_at = -math.inf
        self._terminator = Terminator(monotonic)

    def configure(self, settings: Cloud) -> None:
        """Take up new settings for the same cluster and region."""
        self._settings = settings

    def list_instances(self) -> Listing:
        ours, foreign = [], 0
        with answering("list instances"):
            paginated = self._client.get_paginator("describe_instances").paginate(
                Filters=[{"Name": f"tag:{CLUSTER_TAG}", "Values": [self._settings.cluster]}],
                PaginationConfig={"PageSize": 1000},
            )
            pages = list(paginated)
        reservations = [each for page in pages for each in page["Reservations"]]
        for each in (each for reservation in reservations for each in reservation["Instances"]):
            if _tags(each).get(INSTALLATION_TAG) == self._installation:
                ours.append(_instance(each))
            elif _instance(each).power is Power.ON:
                foreign += 1
        date = parsedate_to_datetime(pages[-1]["ResponseMetadata"]["HTTPHeaders"]["date"])
        return Listing(tuple(ours), foreign, int(date.timestamp()))

    def free_addresses(self, ids: Sequence[str]) -> dict[str, int]:
        with answering("describe the subnets"):
            subnets = self._client.describe_subnets(SubnetIds=ids)["Subnets"]
        return {each["SubnetId"]: each["AvailableIpAddressCount"] for each in subnets}

    def tunnels(self) -> tuple[Tunnel, ...]:
        if not (connection := self._settings.vpn_connection):
            return ()
        with answering(f"describe {connection}"):
            found = self._client.describe_vpn_connections(VpnConnectionIds=[connection])
        return tuple(
            Tunnel(
                each["OutsideIpAddress"], each["Status"] == "UP" and each["AcceptedRouteCount"] > 0
            )
            for described in found["VpnConnections"]
            if described["State"] == "available"
            for each in described.get("VgwTelemetry", ())
        )

    def surcharge(self, pool: Pool, root_volume: Request) -> Decimal:
        """Return what a node costs beside its instance, in dollars an hour."""
        gigabytes = int(root_volume["Ebs"]["VolumeSize"])
        volume = gigabytes * self._settings.volume_price / SHORTEST_MONTH_HOURS
        return volume + (pool.licence_price or 0)

    def root_volume(self, pool: Pool) -> Request:
        """Return the pool's root volume, if its image is one whose cost can be known."""
        image = self._settings.image_of(pool)
        with answering(f"describe the image {image}"):
            images = self._client.describe_images(ImageIds=[image])["Images"]
        if not images:
            setting = f"the image of pool {pool.name}" if pool.image else "cloud.image"
            raise Unavailable(f"EC2 has no image {image}. Check {setting}.")
        check_licence(images[0], pool)
        return root_volume_of(images[0], pool)

    def launch_request(
        self,
        node: str,
        pool: Pool,
        subnet: str,
        root_volume: Request,
        user_data: str,
        paid_until: Moment,
        count: int = 1,
    ) -> Request:
        """Build the whole launch call for storing, since a replay must not differ from it."""
        tags = {
            "Name": f"{self._settings.cluster}-{node}",
            CLUSTER_TAG: self._settings.cluster,
            INSTALLATION_TAG: self._installation,
            NODE_TAG: node,
            POOL_TAG: pool.name,
            PAID_UNTIL_TAG: str(paid_until),
        }
        tagged = ["instance", "volume", "network-interface"]
        request: Request = {
            "ClientToken": f"{self._installation}-{node}",
            "ImageId": self._settings.image_of(pool),
            "InstanceType": pool.instance_type,
            "MinCount": 1,
            "MaxCount": count,
            "UserData": user_data,
            "NetworkInterfaces": [
                {
                    "DeviceIndex": 0,
                    "SubnetId": subnet,
                    "Groups": list(pool.security_groups or self._settings.security_groups),
                    "AssociatePublicIpAddress": False,
                    "DeleteOnTermination": True,
                }
            ],
            "BlockDeviceMappings": [root_volume],
            "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 1},
            "InstanceInitiatedShutdownBehavior": "terminate",
        }
        if pool.spot:
            tagged.append("spot-instances-request")
            # With the surcharge, the bid comes to what the ledger reserves, and cannot outrun it.
            bid = pool.price_per_hour - self.surcharge(pool, root_volume)
            request["InstanceMarketOptions"] = {
                "MarketType": "spot",
                "SpotOptions": {
                    "MaxPrice": str(bid.quantize(Decimal("0.000001"), ROUND_DOWN)),
                    "SpotInstanceType": "one-time",
                    "InstanceInterruptionBehavior": "terminate",
                },
            }
        pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
        request["TagSpecifications"] = [{"ResourceType": kind, "Tags": pairs} for kind in tagged]
        return request

    def launch(self, request: Request) -> list[Instance]:
        """Return all that the call has launched, which may be fewer than it asked for.

        Raises `Refused` if this call launched nothing, and `Unavailable` if it may have.
        """
        now = self._monotonic()
        self._calls_empty_at = LAUNCH_CALLS.after_taking(1, self._calls_empty_at, now)
        self._sleep(max(self._calls_empty_at - now, 0))
        with answering("launch instances"):
            try:
                launched = self._client.run_instances(**request)["Instances"]
            except NoCredentialsError as error:
                raise Refused("no AWS credentials were found", Blame.ACCOUNT, MINUTE) from error
            except ClientError as error:
                detail = error.response.get("Error", {})
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if refused := refusal(detail.get("Code", ""), status, detail.get("Message", "")):
                    raise refused from error
                raise
        if not launched:
            raise Unavailable("EC2 accepted a launch but named no instance.")
        return list(map(_instance, launched))

    def tag_paid_until(self, instance_ids: Sequence[str], moment: Moment) -> None:
        with answering("tell the backstop of a lease"):
            self._client.create_tags(
                Resources=instance_ids, Tags=[{"Key": PAID_UNTIL_TAG, "Value": str(moment)}]
            )

    def terminate(self, instance_ids: Sequence[str]) -> set[str]:
        """Terminate instances, and return those that stopped billing with this call.

        One that had ended before is left out, since only the listing can say when. So are those at
        the end of the list for which EC2's allowance does not reach.
        """
        return self._terminator.terminate(self._client, instance_ids) if instance_ids else set()

    def console_output(self, instance_id: str) -> str:
        with answering("read a console"):
            try:  # the stored copy can be 20 minutes old, but Xen's instances have no other
                reply = self._client.get_console_output(InstanceId=instance_id, Latest=True)
            except ClientError as error:
                if error.response.get("Error", {}).get("Code") != "UnsupportedOperation":
                    raise
                reply = self._client.get_console_output(InstanceId=instance_id)
        # Serial consoles emit NULs, and PostgreSQL refuses them.
        return reply.get("Output", "").replace("\0", "")

    @cached_property
    def prices(self) -> Prices:
        with answering("look up prices"):
            return Prices(self._client)

    @cached_property
    def _client(self) -> "EC2Client":
        """The client, made on first use so that commands that never call AWS need no region."""
        return self._given_client or boto3.Session().client(
            "ec2", region_name=self._settings.region, config=CONFIG
        )


def bid_of(request: Request) -> Micros | None:
    """Return the most that a launch call offers for an hour of a spot instance."""
    options = request.get("InstanceMarketOptions")
    return micros(Decimal(options["SpotOptions"]["MaxPrice"])) if options else None


def _tags(described: "InstanceTypeDef") -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in described.get("Tags", [])}


def _instance(described: "InstanceTypeDef") -> Instance:
    tags = _tags(described)
    reason = described.get("StateReason", {})
    stamp = re.search(r"\((\S+ \S+) (GMT|UTC)\)", described.get("StateTransitionReason", ""))
    ended = datetime.fromisoformat(stamp[1]).replace(tzinfo=UTC) if stamp else None
    return Instance(
        id=described["InstanceId"],
        batch=tags.get(NODE_TAG, ""),
        pool=tags.get(POOL_TAG, ""),
        power=_POWER[described["State"]["Name"]],
        launched_at=int(described["LaunchTime"].timestamp()),
        address=described.get("PrivateIpAddress"),
        ended_at=int(ended.timestamp()) + 1 if ended else None,  # the stamp is rounded down
        end_reason=_END_REASONS.get(reason.get("Code", ""), reason.get("Message") or None),
        reclaimed=reason.get("Code", "").startswith("Server.SpotInstance"),
        zone=described.get("Placement", {}).get("AvailabilityZone"),
        paid_until=int(paid) if (paid := tags.get(PAID_UNTIL_TAG, "")).isdecimal() else None,
    )
