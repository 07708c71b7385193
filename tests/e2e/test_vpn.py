"""Run the generated VPN configuration in real strongSwan and FRR."""

import json
import re
import sys

import pytest

from tests.deploy.connection import AWS_ASN, GATEWAY_ADDRESS, TUNNELS
from tests.e2e.hosts import Hosts
from tests.e2e.sandbox import until
from tests.e2e.vpn import (
    CAMPUS,
    GATEWAY_ON_CAMPUS,
    ROUTER_IN_VPC,
    UNWANTED_ROUTE,
    VPC,
    Vpn,
    install_gateway,
    learned_routes,
)

PRIVATE_TEXT = "patient-4711-has-measles"


@pytest.fixture
def hosts(as_root):
    with Hosts() as made:
        yield made


def capture(host, device, file):
    host.start(f"tcpdump -Z root --immediate-mode -B 16384 -U -i {device} -w - >{file}")
    until(lambda: f"listening on {device}" in host.sh("cat /run/log"), within=30)
    return file


def packets(host, file, selection):
    return host.run(f"tcpdump -Z root -n -r - '{selection}' <{file}").stdout.splitlines()


def listen(host):
    """Return a function that gives what the host has been sent so far."""
    receive = "s = socket(type=SOCK_DGRAM); s.bind(('', 9)); [print(s.recv(99)) for _ in range(99)]"
    host.start(f'{sys.executable} -ISu -c "from socket import *; {receive}" >/run/heard')
    until(lambda: host.sh("ss -Hlun sport 9"), within=30)
    return lambda: host.sh("cat /run/heard")


def send(host, text, to, source="0.0.0.0"):
    program = f"""
from socket import *
sender = socket(type=SOCK_DGRAM)
sender.setsockopt(SOL_IP, IP_TRANSPARENT, 1)  # so that the source need not be its own
sender.bind(("{source}", 0))
sender.sendto(b"{text}", ("{to}", 9))
"""
    host.sh(f"{sys.executable} -IS", program)


def assert_unit_is_sound(host):
    assert "gridburst" not in host.sh("systemd-analyze verify gridburst-vpn.service 2>&1")


def start_job(sandbox, text, then=""):
    """Start a job and return its host. Its script carries `text` in many packets to the node."""
    (job,) = sandbox.qsub(f"echo $(hostname)\n{then}\n" + f"# {text}\n" * 500, "-N job")
    output = sandbox.folder / f"job.o{job}"
    return until(lambda: output.exists() and output.read_text().strip())


@pytest.mark.slow
def test_a_node_behind_the_vpn_runs_jobs_unseen_and_outlives_a_tunnel(hosts, new_sandbox, tmp_path):
    sandbox, vpn = new_sandbox(), Vpn(hosts, tmp_path)
    vpn.divide(sandbox)
    between = capture(vpn.internet, "campus", tmp_path / "between.pcap")
    on_campus = capture(vpn.gateway, "campus", tmp_path / "campus.pcap")
    in_vpc = capture(vpn.router, "vpc", tmp_path / "vpc.pcap")
    until(lambda: vpn.tunnels_in_use() == (1, 1), within=60)

    host = start_job(sandbox, f"{PRIVATE_TEXT}-1", then="sleep 600")
    until(lambda: [(n["host"], n["state"]) for n in sandbox.nodes()] == [(host, "ready")])
    vpn.cut(1)
    until(lambda: vpn.tunnels_in_use() == (2, 2), within=60)
    assert start_job(sandbox, f"{PRIVATE_TEXT}-2", then="sleep 600") == host
    until(lambda: sandbox.running() == 2)

    for text in (f"{PRIVATE_TEXT}-1", f"{PRIVATE_TEXT}-2"):
        assert text.encode() in on_campus.read_bytes() and text.encode() in in_vpc.read_bytes()
    assert PRIVATE_TEXT.encode() not in between.read_bytes()
    for tunnel in TUNNELS:
        assert packets(vpn.internet, between, f"udp and greater 1400 and dst {tunnel.outside}")
    assert packets(vpn.internet, between, "ip and not udp port 500 and not udp port 4500") == []
    # The control: the same capture does see that text when it crosses in the clear.
    send(vpn.gateway, PRIVATE_TEXT, TUNNELS[1].outside)
    until(lambda: PRIVATE_TEXT.encode() in between.read_bytes(), within=10)

    assert packets(vpn.router, in_vpc, "tcp port 8643")
    for file, sender in ((on_campus, VPC), (in_vpc, CAMPUS)):
        openings = packets(vpn.router, file, f"src net {sender} and tcp[tcpflags] & tcp-syn != 0")
        assert set(re.findall(r"mss (\d+)", "".join(openings))) == {"1360"}


def test_only_the_campus_and_the_vpc_meet_and_only_through_a_tunnel(hosts, tmp_path):
    vpn = Vpn(hosts, tmp_path)
    gateway, router = vpn.gateway, vpn.router
    gateway.sh("vtysh -c configure -c 'router bgp' -c 'network 192.0.2.0/24'")
    assert_unit_is_sound(gateway)
    heard_on_campus, heard_in_vpc = listen(gateway), listen(router)
    until(lambda: vpn.tunnels_in_use() == (1, 1), within=60)

    offered = f"vtysh -c 'show ip bgp neighbors {TUNNELS[0].campus_inside} advertised-routes'"
    until(lambda: UNWANTED_ROUTE in router.sh(offered), within=30)
    assert learned_routes(gateway).keys() == {str(VPC)}
    assert learned_routes(router).keys() == {str(CAMPUS)}
    assert f"src {GATEWAY_ON_CAMPUS} " in gateway.sh(f"ip route get {ROUTER_IN_VPC}")

    vpn.internet.sh("ip address add 203.0.113.1/24 dev wire")
    vpn.internet.sh(f"ip route add {CAMPUS} via {GATEWAY_ADDRESS}")
    router.sh(f"ip route add {GATEWAY_ADDRESS} dev tunnel1")
    send(vpn.internet, "forged", GATEWAY_ON_CAMPUS, source=ROUTER_IN_VPC)
    send(router, "not from the VPC", GATEWAY_ON_CAMPUS, source="198.51.100.7")
    send(router, "not for the campus", GATEWAY_ADDRESS, source=ROUTER_IN_VPC)
    send(router, "genuine", GATEWAY_ON_CAMPUS, source=ROUTER_IN_VPC)
    assert until(heard_on_campus, within=10) == "b'genuine'"

    # ESP's Diffie-Hellman group is first used at a rekey.
    tunnel = "--uri unix:///run/charon.gridburst2.vici"
    gateway.sh(f"swanctl --rekey --child gridburst2 {tunnel}")
    rekeyed = "INSTALLED, TUNNEL-in-UDP, ESP:AES_GCM_16-256/ECP_384"
    until(lambda: rekeyed in gateway.sh(f"swanctl --list-sas {tunnel}"), within=30)

    vpn.cut(1)
    until(lambda: vpn.tunnels_in_use() == (2, 2), within=60)
    send(gateway, "by the second tunnel", ROUTER_IN_VPC)
    assert until(heard_in_vpc, within=10) == "b'by the second tunnel'"

    router.sh(f"vtysh -c configure -c 'router bgp {AWS_ASN}' -c 'bgp shutdown'")
    until(lambda: not learned_routes(gateway), within=30)
    assert "No route to host" in gateway.run(f"ip route get {ROUTER_IN_VPC}").stderr


def test_the_kernel_form_loads_in_both_programs(hosts, tmp_path):
    gateway = hosts.boot()
    install_gateway(gateway, tmp_path, "--source", str(GATEWAY_ON_CAMPUS))
    gateway.sh("vtysh -w; frrinit.sh restart >>/run/log 2>&1")
    until(lambda: "set src" in gateway.run("vtysh -c 'show running-config'").stdout, within=30)
    gateway.start("charon-systemd")
    until(lambda: gateway.run("test -S /run/charon.vici").returncode == 0, within=30)

    assert gateway.sh("swanctl --load-all --noprompt").count("loaded ike secret") == 2
    connections = gateway.sh("swanctl --list-conns")
    peers = json.loads(gateway.sh("vtysh -c 'show bgp neighbors json'"))
    for tunnel in TUNNELS:
        assert f"remote: {tunnel.outside}" in connections
        assert peers[tunnel.inside]["remoteAs"] == AWS_ASN
    assert_unit_is_sound(gateway)

    # Where the kernel has no XFRM interfaces, TUN devices of the same names take their place.
    if gateway.run("ip link add probe type xfrm if_id 1").returncode:
        assert "Unknown device type" in gateway.run("/etc/gridburst-vpn/up").stderr
        gateway.sh("for number in 1 2; do ip tuntap add gridburst$number mode tun; done")
    gateway.sh("/etc/gridburst-vpn/up; /etc/gridburst-vpn/up")
    for number, tunnel in enumerate(TUNNELS, 1):
        assert f"{tunnel.campus_inside}/30" in gateway.sh(f"ip address show gridburst{number}")
