"""Read AWS's description of a VPN connection.

Only addresses, numbers and keys of a fixed alphabet come out, so nothing in the text can become
configuration. No message quotes the text, any part of which may be a key.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

from gridburst.common.errors import Invalid

MAX_BYTES = 2**20
INSIDE_RANGE = IPv4Network("169.254.0.0/16")

_HOW_TO_SAVE = "Save it with `aws ec2 describe-vpn-connections --vpn-connection-ids ID`."

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class End:
    outside: IPv4Address
    inside: IPv4Interface
    asn: int


@dataclass(frozen=True, slots=True)
class Tunnel:
    number: int
    campus: End
    aws: End
    key: str = field(repr=False)


def read_tunnels(path: Path) -> tuple[Tunnel, Tunnel]:
    """Read the tunnels from the AWS CLI's JSON, or from the customer gateway XML in it."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}. {_HOW_TO_SAVE}") from error
    if len(content) > MAX_BYTES:
        raise Invalid(f"{path} is over 1 MiB, too much for one VPN connection. {_HOW_TO_SAVE}")
    try:
        reply = json.loads(content)
    except (ValueError, RecursionError):
        return parse_tunnels(content)
    return parse_tunnels(_configuration_in(reply))


def parse_tunnels(xml: str | bytes) -> tuple[Tunnel, Tunnel]:
    try:
        root = ElementTree.fromstring(xml.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError):
        raise Invalid(f"The description is not complete JSON or XML. {_HOW_TO_SAVE}") from None
    elements = root.findall("{*}ipsec_tunnel")
    if len(elements) != 2:
        raise Invalid(f"The description needs 2 tunnels, and has {len(elements)}. {_HOW_TO_SAVE}")
    if root.find(".//{*}bgp") is None:
        raise Invalid("This VPN connection has static routes. Make one with BGP.")
    first, second = (_tunnel(number, each) for number, each in enumerate(elements, 1))
    if first.aws.outside == second.aws.outside or first.aws.inside.ip in second.aws.inside.network:
        raise Invalid(f"The two tunnels have the same addresses. {_HOW_TO_SAVE}")
    if first.campus.asn != second.campus.asn:
        raise Invalid(f"The two tunnels differ on the campus's BGP number. {_HOW_TO_SAVE}")
    return first, second


def _configuration_in(reply: object) -> str:
    match reply:
        case str(xml) | {"CustomerGatewayConfiguration": str(xml)}:
            return xml
        case {"VpnConnections": [connection]} | {"VpnConnection": connection}:
            return _configuration_in(connection)
        case {"VpnConnections": list(connections)}:
            raise Invalid(f"The file has {len(connections)} VPN connections. {_HOW_TO_SAVE}")
        case {"State": "deleting" | "deleted"}:
            raise Invalid("This VPN connection has been deleted. Describe a current one.")
    raise Invalid(f"The JSON has no CustomerGatewayConfiguration. {_HOW_TO_SAVE}")


def _tunnel(number: int, element: ElementTree.Element) -> Tunnel:
    def value(path: str, convert: Callable[[str], T], expected: str) -> T:
        found = element.findall("/".join("{*}" + name for name in path.split("/")))
        try:
            (only,) = found
            return convert("".join(only.itertext()).strip())
        except ValueError:
            raise Invalid(f"Tunnel {number} needs one {path}, which is {expected}.") from None

    def end(side: str) -> End:
        return End(
            value(f"{side}/tunnel_outside_address/ip_address", IPv4Address, "an IPv4 address"),
            value(f"{side}/tunnel_inside_address/ip_address", _inside, f"in {INSIDE_RANGE}"),
            value(f"{side}/bgp/asn", _asn, "a BGP number"),
        )

    campus, aws = end("customer_gateway"), end("vpn_gateway")
    if {campus.inside.ip, aws.inside.ip} != set(aws.inside.network.hosts()):
        raise Invalid(f"Tunnel {number}'s inside addresses must be the two hosts of one /30.")
    expected = (
        "8 to 64 letters, digits, dots and underscores, not starting with 0. "
        "If AWS keeps it in Secrets Manager, copy it into the description"
    )
    return Tunnel(number, campus, aws, value("ike/pre_shared_key", _key, expected))


def _inside(text: str) -> IPv4Interface:
    if IPv4Address(text) not in INSIDE_RANGE:
        raise ValueError
    return IPv4Interface(f"{text}/30")


def _asn(text: str) -> int:
    if not 0 < int(text) < 2**32 - 1:
        raise ValueError
    return int(text)


def _key(text: str) -> str:
    """Check a key by AWS's own rule. strongSwan would take a leading 0x or 0s for an encoding."""
    if not re.fullmatch(r"(?!0)[A-Za-z0-9._]{8,64}", text):
        raise ValueError
    return text
