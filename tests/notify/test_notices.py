"""Notices, delivered to a real mail server and a real HTTP receiver on loopback."""

import base64
import hmac
import json
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from gridburst.autoscaler import operations as autoscaler
from gridburst.common.settings import Service
from gridburst.notify import sender
from gridburst.store.database import Database
from tests.e2e.sandbox import until
from tests.world.world import ADMIN, EVERYTHING

SECRET = "a secret of some length"


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append((self.headers, body))
        self.send_response(self.server.status)
        self.end_headers()


@contextmanager
def mail_server(**options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Mailbox(), "127.0.0.1", port, server_hostname="localhost", **options)
    server.start()
    server.handler.settings = {
        "smtp": f"127.0.0.1:{port}",
        "smtp_tls": "off",
        "domain": "example.org",
        "admins": ["ops@example.org"],
    }
    try:
        yield server.handler
    finally:
        server.stop()


@pytest.fixture
def mail():
    with mail_server() as mailbox:
        yield mailbox


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.calls, server.status = [], 204
        url = f"http://127.0.0.1:{server.server_port}/private-path"
        server.settings = {"webhook": url, "webhook_secret": SECRET}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def deliver(world):
    while sender.deliver_one(world.site.database, world.site.clock, world.site.settings):
        pass


def log(world):
    return "\n".join(
        e.message for e in autoscaler.list_events(world.site, ADMIN, None, EVERYTHING).items
    )


def test_an_approval_is_mailed_once_with_its_benefit_and_a_link(new_world, mail):
    world = new_world(local_slots=1, budget={"cap": 0}, notify=mail.settings)
    world.grid.qsub(8, runtime=3000)
    world.run(300)
    assert mail == []
    deliver(world)
    (message,) = mail
    assert message["To"] == "ops@example.org"
    assert " more: done at " in message["Subject"] and " instead of " in message["Subject"]
    assert "http://127.0.0.1:8642/approvals" in message.get_content()


def test_a_projects_approval_goes_to_its_owners(new_world, mail):
    projects = {"x": {"cap": 0, "owners": ["ann", "bob"]}}
    own_address = {"addresses": {"bob": "b@example.net"}}
    world = new_world(budget={"projects": projects}, notify=mail.settings | own_address)
    world.grid.qsub(project="x")
    world.tick()
    deliver(world)
    assert sorted(message["To"] for message in mail) == ["ann@example.org", "b@example.net"]


def test_a_jobs_name_cannot_add_a_header(new_world, mail):
    world = new_world(local_slots=1, notify=mail.settings)
    world.submit(name="né\r\nBcc: spy@example.net")
    world.run(300)
    deliver(world)
    (message,) = mail
    assert (message["To"], message["Bcc"]) == ("daemon@example.org", None)
    assert message["Subject"] == "[Gridburst] né Bcc: spy@example.net: succeeded"


def test_mail_is_not_sent_in_the_clear_unless_that_is_asked_for(new_world, mail):
    world = new_world(budget={"cap": 0}, notify=mail.settings | {"smtp_tls": "starttls"})
    world.grid.qsub()
    world.tick()
    deliver(world)
    assert (mail, "STARTTLS" in log(world)) == ([], True)


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize(
    ("mode", "option"), [("starttls", "tls_context"), ("implicit", "ssl_context")]
)
def test_the_password_goes_only_to_a_server_with_a_trusted_certificate(
    new_world, tmp_path, monkeypatch, mode, option, trusted
):
    pem = tmp_path / "server.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext"
    files = ["-keyout", pem, "-out", pem]
    subprocess.run([*request.split(), "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(pem)
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    logins = []

    def check(server, session, envelope, mechanism, login):
        logins.append(tuple(login))
        return AuthResult(success=True)

    with mail_server(**{option: tls}, authenticator=check, auth_require_tls=False) as mail:
        login = {"smtp_tls": mode, "smtp_user": "ann", "smtp_password": SECRET}
        world = new_world(budget={"cap": 0}, notify=mail.settings | login)
        world.grid.qsub()
        world.tick()
        deliver(world)
    assert (len(mail), logins) == ((1, [(b"ann", SECRET.encode())]) if trusted else (0, []))
    assert ("certificate verify failed" in log(world)) != trusted


def test_the_breaker_and_a_question_reach_a_signed_webhook(new_world, hook):
    world = new_world(local_slots=1, notify=hook.settings)
    world.ec2.on_launch = lambda box: setattr(box, "fault", "/home is not mounted")
    world.accept(world.offer(3600, {"runtime": 60, "exit_status": 1}), "local")
    world.grid.qsub(slots=2)
    world.run(900)
    deliver(world)
    for headers, body in hook.calls:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        expected = base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{expected}"
    told = {(notice := json.loads(body))["type"]: notice for _, body in hook.calls}
    assert told.keys() == {"breaker.tripped", "job.finished", "plan.question"}
    assert "/home is not mounted" in told["breaker.tripped"]["text"]
    assert told["plan.question"]["link"].endswith("/plans/p1")


@pytest.mark.parametrize("recovers", [True, False])
def test_a_failed_notice_is_retried_for_a_day_under_one_id(new_world, hook, recovers):
    world = new_world(budget={"cap": 0}, notify=hook.settings)
    world.grid.qsub()
    world.tick()
    hook.status = 500
    for wait in (0, 10, 30, 60):
        world.now += wait
        deliver(world)
    assert len(hook.calls) == 3
    hook.status = 204 if recovers else 500
    for _ in range(2):
        world.now += 86_400
        deliver(world)
    assert (len(hook.calls), len({headers["webhook-id"] for headers, _ in hook.calls})) == (4, 1)
    assert ("has been dropped" in log(world)) != recovers
    assert "private-path" not in log(world)


def test_a_database_that_is_down_is_logged_with_no_traceback(new_world, tmp_path, caplog):
    site, stopping = new_world().site, threading.Event()
    down = Database(Service(database=f"postgresql:///gridburst?host={tmp_path}"), migrate=False)
    arguments = (down, site.clock, lambda: site.settings, stopping)
    (thread := threading.Thread(target=sender.run, args=arguments)).start()
    try:
        until(lambda: "The database is unavailable" in caplog.text)
    finally:
        stopping.set()
        thread.join()
    assert "Traceback" not in caplog.text
