"""A made-up VPN connection, described as AWS would."""

import json
from typing import NamedTuple


class Tunnel(NamedTuple):
    outside: str  # AWS's, like the next
    inside: str
    campus_inside: str
    key: str


GATEWAY_ADDRESS = "203.0.113.10"
CAMPUS_ASN, AWS_ASN = 65000, 64512
TUNNELS = (
    Tunnel("203.0.113.101", "169.254.21.9", "169.254.21.10", "first.Made_up.key.Zq7"),
    Tunnel("203.0.113.102", "169.254.87.65", "169.254.87.66", "second.Made_up.key.Xw3"),
)


def _end(side, outside, inside, asn):
    return f"""<{side}>
      <tunnel_outside_address><ip_address>{outside}</ip_address></tunnel_outside_address>
      <tunnel_inside_address>
        <ip_address>{inside}</ip_address>
        <network_cidr>30</network_cidr>
      </tunnel_inside_address>
      <bgp><asn>{asn}</asn><hold_time>30</hold_time></bgp>
    </{side}>"""


def _tunnel(tunnel):
    return f"""
  <ipsec_tunnel>
    {_end("customer_gateway", GATEWAY_ADDRESS, tunnel.campus_inside, CAMPUS_ASN)}
    {_end("vpn_gateway", tunnel.outside, tunnel.inside, AWS_ASN)}
    <ike>
      <authentication_protocol>sha1</authentication_protocol>
      <pre_shared_key>{tunnel.key}</pre_shared_key>
    </ike>
  </ipsec_tunnel>"""


XML = f"""<?xml version="1.0" encoding="UTF-8"?>
<vpn_connection id="vpn-0a1b2c3d">{"".join(map(_tunnel, TUNNELS))}
</vpn_connection>
"""
DESCRIBED = {"State": "available", "CustomerGatewayConfiguration": XML}
JSON = json.dumps({"VpnConnections": [DESCRIBED]}, indent=4)
