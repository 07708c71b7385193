"""The VPN connection. EC2's description of it holds the tunnels' keys, so never log one."""

import boto3

from gridburst.cloud.calls import CONFIG, answering
from gridburst.common.errors import NotFound


def gateway_configuration(connection: str, region: str | None) -> str:
    """The XML that describes the campus's end."""
    with answering(f"describe {connection}"):
        ec2 = boto3.Session().client("ec2", region_name=region, config=CONFIG)
        found = ec2.describe_vpn_connections(VpnConnectionIds=[connection])["VpnConnections"]
    if not found or not (xml := found[0].get("CustomerGatewayConfiguration")):
        raise NotFound(f"{connection} has been deleted. Use the stack's VpnConnection output.")
    return xml
