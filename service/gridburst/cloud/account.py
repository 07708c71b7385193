"""Read-only queries of the AWS account, which only setting up needs."""

from collections.abc import Sequence
from ipaddress import IPv4Network
from typing import NamedTuple

import boto3
from botocore.exceptions import ClientError

from gridburst.cloud.ec2 import Request
from gridburst.cloud.refusals import CONFIG, answering
from gridburst.common.errors import NotFound
from gridburst.common.settings import Cloud

_STANDARD_VCPU_QUOTAS = {False: "L-1216C47A", True: "L-34B43A08"}
"""The quota codes of the A, C, D, H, I, M, R, T and Z families: on-demand, and spot."""


class Subnet(NamedTuple):
    id: str
    network: IPv4Network
    free_addresses: int
    is_public: bool
    zone: str


class Machine(NamedTuple):
    vcpus: int
    memory: int
    architectures: list[str]
    gpus: int
    is_xen: bool


class Account:
    def __init__(self, settings: Cloud) -> None:
        with answering("find the AWS region"):
            self._ec2 = boto3.Session().client("ec2", region_name=settings.region, config=CONFIG)

    def subnets(self, ids: Sequence[str]) -> list[Subnet]:
        with answering("describe the subnets"):
            found = self._ec2.describe_subnets(SubnetIds=ids)["Subnets"] if ids else []
        return [
            Subnet(
                each["SubnetId"],
                IPv4Network(each["CidrBlock"]),
                each["AvailableIpAddressCount"],
                each["MapPublicIpOnLaunch"],
                each["AvailabilityZone"],
            )
            for each in found
        ]

    def machine(self, instance_type: str) -> Machine:
        with answering(f"describe {instance_type}"):
            named: Request = {"InstanceTypes": [instance_type]}
            (found,) = self._ec2.describe_instance_types(**named)["InstanceTypes"]
        return Machine(
            found["VCpuInfo"]["DefaultVCpus"],
            found["MemoryInfo"]["SizeInMiB"] * 2**20,
            list(found["ProcessorInfo"]["SupportedArchitectures"]),
            sum(each["Count"] for each in found.get("GpuInfo", {}).get("Gpus", ())),
            found.get("Hypervisor") == "xen",
        )

    def zones_selling(self, instance_type: str) -> set[str]:
        with answering(f"find where {instance_type} is sold"):
            offerings = self._ec2.describe_instance_type_offerings(
                LocationType="availability-zone",
                Filters=[{"Name": "instance-type", "Values": [instance_type]}],
            )["InstanceTypeOfferings"]
        return {each["Location"] for each in offerings}

    def rule_is_on(self, name: str) -> bool:
        """Whether an EventBridge rule is enabled, and has something to run."""
        with answering(f"describe the rule {name}"):
            region = self._ec2.meta.region_name
            events = boto3.Session().client("events", region_name=region, config=CONFIG)
            is_enabled = events.describe_rule(Name=name)["State"] == "ENABLED"
            return is_enabled and bool(events.list_targets_by_rule(Rule=name)["Targets"])

    def image_architecture(self, name: str) -> str:
        with answering("describe the image"):
            (image,) = self._ec2.describe_images(ImageIds=[name])["Images"]
        return image["Architecture"]

    def standard_vcpu_quota(self, spot: bool) -> int:
        region, code = self._ec2.meta.region_name, _STANDARD_VCPU_QUOTAS[spot]
        with answering("read the vCPU quota"):
            quotas = boto3.Session().client("service-quotas", region_name=region, config=CONFIG)
            return int(
                quotas.get_service_quota(ServiceCode="ec2", QuotaCode=code)["Quota"]["Value"]
            )

    def dry_run(self, launch: Request) -> None:
        """Dry-run a launch: EC2 checks the rights, launches nothing and answers with an error."""
        with answering("rehearse a launch"):
            try:
                self._ec2.run_instances(**launch, DryRun=True)
            except ClientError as error:
                if error.response.get("Error", {}).get("Code") != "DryRunOperation":
                    raise


def gateway_configuration(connection: str, region: str | None) -> str:
    """Return a VPN connection's customer gateway XML. It holds the tunnels' keys: never log it."""
    with answering(f"describe {connection}"):
        ec2 = boto3.Session().client("ec2", region_name=region, config=CONFIG)
        found = ec2.describe_vpn_connections(VpnConnectionIds=[connection])["VpnConnections"]
    if not found or not (xml := found[0].get("CustomerGatewayConfiguration")):
        raise NotFound(f"{connection} has been deleted. Use the stack's VpnConnection output.")
    return xml
