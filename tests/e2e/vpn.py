"""A campus gateway set up as the manual says, and a stand-in for AWS's end of its VPN.

                                 ┌─ endpoint 1 ─┐
sandbox ── gateway ── internet ──┤              ├── router ── the sandbox's nodes
                                 └─ endpoint 2 ─┘
"""

import json
import subprocess
import sys
from ipaddress import IPv4Network, collapse_addresses

from gridburst.sandbox import layout
from tests.deploy.connection import AWS_ASN, CAMPUS_ASN, GATEWAY_ADDRESS, JSON, TUNNELS
from tests.deploy.stack import resources
from tests.e2e.hosts import cable, hand_over, process_in
from tests.e2e.sandbox import until

CAMPUS = IPv4Network(f"{layout.MASTER_ADDRESS}/24", strict=False)
(VPC,) = collapse_addresses(layout.SUBNETS)
GATEWAY_ON_CAMPUS, ROUTER_IN_VPC = CAMPUS[-2], VPC[1]
UNWANTED_ROUTE = "198.51.100.0/24"

_CIPHERS = {"AES256-GCM-16": "aes256gcm16", "SHA2-384": "prfsha384", 20: "ecp384"}

# The endpoint's device goes to the router, so the routes that libipsec makes must not matter.
_ENDPOINT_DAEMON = """
charon-systemd {
  load = random nonce openssl kdf kernel-libipsec kernel-netlink socket-default vici
  plugins {
    kernel-netlink { fwmark = 1 }
    kernel-libipsec { allow_peer_ts = yes }
  }
}
"""
_ENDPOINT = """
connections {
  campus {
    version = 2
    proposals = %(ike)s
    local { auth = psk
            id = %(outside)s }
    remote { auth = psk
             id = %(gateway)s }
    children { campus { local_ts = 0.0.0.0/0
                        remote_ts = 0.0.0.0/0
                        esp_proposals = %(esp)s } }
  }
}
secrets { ike { secret = %(key)s } }
"""


def install_gateway(host, folder, *options):
    (folder / "vpn.json").write_text(JSON)
    command = [sys.executable, "-m", "gridburst", "vpn", "configure", folder / "vpn.json"]
    command += ["--campus", str(CAMPUS), "--vpc", str(VPC), "--out", folder / "etc", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    host.sh(f"cp -r {folder}/etc/. /etc")
    host.start_frr()
    host.sh("vtysh -f /etc/frr/gridburst.conf")


def learned_routes(host):
    """Each range that BGP has put in the kernel, with its next hop."""
    routes = json.loads(host.sh("ip -json route show protocol bgp"))
    return {each["dst"]: each.get("gateway") for each in routes}


class AwsEnd:
    """The internet, the two tunnels' endpoints, and the VPC's router."""

    def __init__(self, hosts):
        self.internet, self.router = hosts.boot(), hosts.boot()
        self.internet.sh("ip link add wire up type bridge")
        _add_network(self.router, "vpc", f"{ROUTER_IN_VPC}/{VPC.prefixlen}")
        for number in (1, 2):
            self._start_endpoint(hosts.boot(), number)
        self._start_router()

    def cut(self, number):
        """Drop all of a tunnel's packets, without telling either end."""
        self.internet.sh(f"ip link set endpoint{number} nomaster")

    def mend(self, number):
        self.internet.sh(f"ip link set endpoint{number} master wire")

    def connect(self, host, name, address):
        cable(self.internet.pid, name, host.pid, "outside")
        self.internet.sh(f"ip link set {name} master wire")
        host.sh(f"ip address add {address}/24 dev outside; ip route add default dev outside")

    def _start_endpoint(self, host, number):
        tunnel = TUNNELS[number - 1]
        self.connect(host, f"endpoint{number}", tunnel.outside)
        host.sh("cat >/etc/strongswan.conf", _ENDPOINT_DAEMON)
        host.start("charon-systemd")
        until(lambda: host.run("test -S /run/charon.vici").returncode == 0, within=30)
        hand_over(host.pid, "ipsec0", self.router.pid, f"tunnel{number}")
        host.sh("ip tuntap add ipsec0 mode tun; ip link set ipsec0 up")
        values = tunnel._asdict() | _proposals(number) | {"gateway": GATEWAY_ADDRESS}
        host.sh("cat >/etc/swanctl/swanctl.conf; swanctl --load-all", _ENDPOINT % values)
        self.router.sh(f"""
            ip address add {tunnel.inside}/30 dev tunnel{number}
            ip link set tunnel{number} mtu 1446 up
        """)

    def _start_router(self):
        """Start AWS's BGP router. It prefers one tunnel by MED, with a shorter hold time."""
        lines = []
        for number in (1, 2):
            lines += [f"route-map med{number} permit 1", f"set metric {number * 100}", "exit"]
        lines += [f"router bgp {AWS_ASN}", "no bgp ebgp-requires-policy"]
        lines += ["no bgp network import-check", f"network {VPC}", f"network {UNWANTED_ROUTE}"]
        for number, tunnel in enumerate(TUNNELS, 1):
            settings = (f"remote-as {CAMPUS_ASN}", "passive", "timers 2 8")
            preference = (f"route-map med{number} out", f"weight {100 - number}")
            lines += [f"neighbor {tunnel.campus_inside} {each}" for each in settings + preference]
        self.router.sh("cat >/etc/frr/frr.conf", "\n".join(lines) + "\n")
        self.router.start_frr()


class Vpn(AwsEnd):
    """With a gateway of the user-space form at the campus's end."""

    def __init__(self, hosts, folder):
        super().__init__(hosts)
        self.gateway = hosts.boot()
        self.connect(self.gateway, "campus", GATEWAY_ADDRESS)
        _add_network(self.gateway, "campus", f"{GATEWAY_ON_CAMPUS}/{CAMPUS.prefixlen}")
        install_gateway(self.gateway, folder, "--user-space", "--source", str(GATEWAY_ON_CAMPUS))
        self.gateway.start("/etc/gridburst-vpn/up")

    def tunnels_in_use(self):
        """Return the number of the tunnel that the campus routes through, and that of AWS's."""
        out = learned_routes(self.gateway).get(str(VPC))
        back = learned_routes(self.router).get(str(CAMPUS))
        return (
            next((n for n, each in enumerate(TUNNELS, 1) if each.inside == out), None),
            next((n for n, each in enumerate(TUNNELS, 1) if each.campus_inside == back), None),
        )

    def divide(self, sandbox):
        """Put the VPN between the sandbox's cluster and its nodes.

        New nodes join the sandbox's bridge, so that bridge moves to AWS's side.
        """
        pid = process_in(sandbox)
        cable(pid, "to-gateway", self.gateway.pid, "to-sandbox")
        cable(pid, "to-router", self.router.pid, "to-sandbox")
        sandbox.sh(f"""set -e
            ip link add campus up type bridge
            for port in $(ip -o link show master {layout.BRIDGE} | grep -o 'cable[0-9]*'); do
                ip link set $port master campus
            done
            ip link set to-gateway master campus
            ip link set to-router master {layout.BRIDGE}
            ip address add {layout.MASTER_ADDRESS}/{CAMPUS.prefixlen} dev campus
            ip address flush dev {layout.BRIDGE}
            ip link set {layout.BRIDGE} arp off
            ip route add {VPC} via {GATEWAY_ON_CAMPUS}
        """)
        self.gateway.sh("ip link set to-sandbox master campus")
        # A sandbox's node takes the qmaster for a neighbour, so the router answers for it.
        self.router.sh("""
            ip link set to-sandbox master vpc
            echo 1 | tee /proc/sys/net/ipv4/{ip_forward,conf/vpc/proxy_arp}
        """)


def _add_network(host, name, address):
    host.sh(f"ip link add {name} up type bridge; ip address add {address} dev {name}")


def _proposals(number):
    """Return the IKE and ESP ciphers that the stack tells AWS to accept on this tunnel."""
    (connection,) = resources("EC2::VPNConnection")
    options = connection["Properties"]["VpnTunnelOptionsSpecifications"][number - 1]

    def proposal(*names):
        return "-".join(_CIPHERS[each["Value"]] for name in names for each in options[name])

    return {
        "ike": proposal(
            "Phase1EncryptionAlgorithms", "Phase1IntegrityAlgorithms", "Phase1DHGroupNumbers"
        ),
        "esp": proposal("Phase2EncryptionAlgorithms", "Phase2DHGroupNumbers"),
    }
