import json
import re
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.sax.saxutils import escape

import pytest
from typer.testing import CliRunner

from gridburst.cli.vpn import app
from gridburst.common.errors import Invalid
from gridburst.vpn.description import MAX_BYTES, parse_tunnels, read_tunnels
from tests.deploy.connection import DESCRIBED, JSON, TUNNELS, XML

FIRST, SECOND = TUNNELS


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "saved").write_text(JSON)
    return tmp_path / "saved"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "etc"


def configure(connection, *options):
    command = ["vpn", "configure", connection, "--campus=10.1.0.0/16", "--vpc=10.200.0.0/23"]
    done = CliRunner().invoke(app, list(map(str, [*command, *options])), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def contents(folder):
    return {each: each.read_text() for each in folder.rglob("*") if each.is_file()}


@pytest.mark.parametrize("form", [(), ("--user-space",)])
def test_it_shows_all_that_it_writes_but_the_keys_which_only_the_owner_can_read(saved, out, form):
    shown = configure(saved, "--out", out, *form)
    report = configure(saved, "--out", out, "--json", *form)
    written = contents(out)
    assert {each["path"] for each in json.loads(report)["items"]} == set(map(str, written))
    for tunnel in TUNNELS:
        assert tunnel.key not in shown + report
        (holder,) = (path for path, text in written.items() if tunnel.key in text)
        assert stat.S_IMODE(holder.stat().st_mode) == 0o600
        del written[holder]
    assert all(text in shown for text in written.values())


def test_without_out_it_only_shows(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert f"remote_addrs = {FIRST.outside}" in configure(saved)
    assert list(tmp_path.iterdir()) == [saved]


def test_each_kernel_interface_has_the_id_of_its_own_tunnel(saved, out):
    configure(saved, "--out", out)
    made = re.findall(r"(?m)^tunnel (\S+) (\S+)/30 (\d+)$", (out / "gridburst-vpn/up").read_text())
    assert len({number for _, _, number in made}) == 2
    for (name, inside, number), tunnel in zip(made, TUNNELS, strict=True):
        connection = (out / f"swanctl/conf.d/{name}.conf").read_text()
        assert re.findall(r"if_id_(?:in|out) = (\d+)", connection) == [number, number]
        assert inside == tunnel.campus_inside and tunnel.outside in connection


def test_a_key_file_that_was_open_to_all_is_replaced_by_one_that_is_not(saved, out):
    configure(saved, "--out", out)
    key = out / "swanctl/conf.d/gridburst1.key"
    key.chmod(0o666)
    configure(saved, "--out", out)
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


def test_if_one_file_cannot_be_written_none_is_replaced(saved, out):
    configure(saved, "--out", out)
    (out / "gridburst-vpn/up").unlink()
    (out / "gridburst-vpn/up").mkdir()
    before = contents(out)
    with pytest.raises(Invalid, match="is a folder"):
        configure(saved, "--out", out, "--campus=10.2.0.0/16")
    assert contents(out) == before


@pytest.mark.parametrize(
    "content",
    [
        JSON.encode("utf-16"),
        JSON.encode("utf-8-sig"),
        json.dumps({"VpnConnection": DESCRIBED}).encode(),
        json.dumps(XML).encode(),
        XML.encode("utf-8-sig"),
        f"\n{XML}".replace("\n", "\r\n").encode(),
    ],
    ids=["PowerShell", "BOM", "create-vpn-connection", "--query", "XML with BOM", "XML pasted"],
)
def test_each_way_of_saving_it_gives_the_same_tunnels(saved, content):
    saved.write_bytes(content)
    found = [
        (str(each.aws.outside), str(each.aws.inside.ip), str(each.campus.inside.ip), each.key)
        for each in read_tunnels(saved)
    ]
    assert found == list(TUNNELS)


BAD_FILES = {
    "not complete JSON or XML": [JSON[:-9], XML[:-9], "", "[" * 100_000],
    "over 1 MiB": [" " * MAX_BYTES + JSON],
    "has 0 VPN connections": ['{"VpnConnections": []}'],
    "has 2 VPN connections": [json.dumps({"VpnConnections": [DESCRIBED] * 2})],
    "has been deleted": ['{"VpnConnections": [{"State": "deleted"}]}'],
    "no CustomerGatewayConfiguration": ["null", '{"Stacks": []}'],
    "needs 2 tunnels, and has 0": ["<html/>"],
    "static routes": [re.sub("<bgp>.*</bgp>", "", XML)],
    "same addresses": [XML.replace(SECOND.outside, FIRST.outside)],
    "differ on the campus": [XML.replace("65000", "65001", 1)],
    "two hosts of one /30": [XML.replace(FIRST.inside, "169.254.21.11")],
    "Tunnel 2 needs one ike/pre_shared_key": [
        XML.replace(SECOND.key, key)
        for key in (f'{SECOND.key}"\n}}\ninclude /etc/*', "0x0123456789", "short", "")
    ],
    "tunnel_outside_address": [XML.replace(FIRST.outside, f"{FIRST.outside}\nupdown = /bin/sh")],
    "tunnel_inside_address": [
        XML.replace(FIRST.campus_inside, text) for text in ("$(reboot)", "10.1.0.2", FIRST.key)
    ],
    "bgp/asn": [XML.replace("64512", text) for text in ("1\nno router bgp", "0", "4294967296")],
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause_and_without_its_keys(saved, out, cause):
    for content in BAD_FILES[cause]:
        saved.write_text(content)
        with pytest.raises(Invalid, match=cause) as raised:
            configure(saved, "--out", out)
        assert not any(tunnel.key in str(raised.value) for tunnel in TUNNELS)
        assert not out.exists()


def test_entities_can_neither_read_a_file_nor_fill_the_memory(saved):
    saved.write_text(FIRST.key)
    swelling = "".join(f'<!ENTITY e{n} "{f"&e{n + 1};" * 10}">' for n in range(12))
    for entities in (f'<!ENTITY e0 SYSTEM "file://{saved}">', f'{swelling}<!ENTITY e12 "x">'):
        xml = XML.replace("?>", f"?><!DOCTYPE vpn_connection [{entities}]>")
        with pytest.raises(Invalid, match="not complete JSON or XML"):
            parse_tunnels(xml.replace(FIRST.key, "&e0;"))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--campus=10.1.2.3/16", "has host bits set"),
        ("--campus=10.0.0.0/8", "overlaps the VPC"),
        ("--vpc=fd00::/64", "--vpc must look like"),
        ("--vpc=169.254.21.0/24", "the tunnels' own"),
        ("--vpc=203.0.113.0/24", "AWS's end of a tunnel"),
        ("--source=10.2.0.1", "no route to 10.2.0.1"),
    ],
)
def test_ranges_that_cannot_work_are_refused(saved, option, cause):
    with pytest.raises(Invalid, match=cause):
        configure(saved, option)


def test_given_an_id_it_asks_ec2(saved, monkeypatch):
    class EC2(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            item = f"<customerGatewayConfiguration>{escape(XML)}</customerGatewayConfiguration>"
            self.send_response(200)
            self.end_headers()
            reply = f"<Reply><vpnConnectionSet><item>{item}</item></vpnConnectionSet></Reply>"
            self.wfile.write(reply.encode())

        def log_message(self, *arguments):
            pass

    calls = []
    with HTTPServer(("127.0.0.1", 0), EC2) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        assert configure("vpn-0a1b2c3d") == configure(saved)
    (call,) = calls
    assert "Action=DescribeVpnConnections" in call and "VpnConnectionId.1=vpn-0a1b2c3d" in call
