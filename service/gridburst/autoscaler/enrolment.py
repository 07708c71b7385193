"""How a node learns whom to trust, proves who it is, and hears of its lease."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from gridburst.autoscaler.campus import Campus, Mail, deliver, stored_campus
from gridburst.common.errors import Unauthenticated
from gridburst.common.settings import Settings
from gridburst.common.states import ARRIVING, SERVING, NodeState
from gridburst.common.units import Moment, Seconds
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import Database, site_row
from gridburst.store.secrets import digest, matches
from gridburst.store.tables import NodeRow

SPOT_NOTICE = "EC2 is about to reclaim the spot instance"
REBALANCE = "EC2 expects to reclaim the spot instance soon"
BOOTS_REMEMBERED = 9
FIRST_REPORT_SECONDS: Seconds = 2
"""From the start of `sge_execd` until Grid Engine can use the host."""


@dataclass(frozen=True, slots=True)
class Identity:
    key: str
    certificate: str


class Heartbeat(BaseModel):
    number: int = Field(ge=1, lt=2**62)
    lease_until: Moment = Field(ge=0, lt=2**62)  # what the node believes as it sends this
    busy: bool
    spot_notice: bool = False
    rebalance: bool = False  # EC2's earlier, less certain warning
    fault: str | None = Field(default=None, max_length=1000, pattern=r"^[^\x00]*$")
    campus_version: int | None = Field(default=None, ge=0, lt=2**62)
    lacking_users: list[Annotated[str, Field(pattern=r"^[^\x00]*$")]] = []
    joined_for: Seconds | None = Field(default=None, ge=0)  # since its sge_execd was started
    sent_bytes: int = Field(default=0, ge=0, lt=2**53)


class HeartbeatReply(BaseModel):
    lease_until: Moment
    host: str | None  # set once Grid Engine expects the node under this name
    # A node cannot see the slave slots of a loosely integrated parallel job for itself.
    slots_used: int | None = None  # on its host, if the last tick could read the queue
    counted_at: Moment | None = None
    campus: Campus | None = None  # if the node's is out of date


def listener_identity(session: Session) -> Identity:
    """The node listener's TLS identity. It is in the database so that a standby has it too."""
    row = site_row(session)
    if not (row.listener_key and row.listener_certificate):
        row.listener_key, row.listener_certificate = _self_signed()
    return Identity(row.listener_key, row.listener_certificate)


def user_data(
    settings: Settings, node: NodeRow, token: str, certificate: str, uids: Mapping[str, int]
) -> str:
    """Write a node's boot script. Jobs can read it, so its secret is void before any runs."""
    grid, scaling = settings.grid, settings.scaling
    brief = {
        "node": node.id,
        "service": f"https://{settings.service.node_address or settings.service.node_listen}",
        "certificate": certificate,
        "token": token,
        "launched_at": node.launched_at,
        "lease_until": node.told_until,
        "shutdown_seconds": scaling.shutdown_seconds,
        "closing_seconds": scaling.closing_seconds,
        "heartbeat_seconds": scaling.heartbeat_seconds,
        "patience_seconds": scaling.retire_margin,
        "spot": node.spot,
        "slots": node.slots,
        "mounts": [mount.model_dump() for mount in settings.mount],
        "users": uids,
        "cell": {
            "SGE_ROOT": str(grid.root),
            "SGE_CELL": grid.cell,
            "SGE_QMASTER_PORT": str(grid.qmaster_port),
            "SGE_EXECD_PORT": str(grid.execd_port),
        },
    }
    return f"#!/bin/sh\nexec gridburst-node <<'BRIEF'\n{json.dumps(brief)}\nBRIEF\n"


def enrol(database: Database, node: str, token: str, secret: str) -> None:
    """Trade the token for a secret of the node's choosing. Repeating the trade is harmless."""
    with database.write() as session:
        row = session.get(NodeRow, node)
        if row and matches(secret, row.secret_hash):
            return
        if not row or row.state not in ARRIVING or not matches(token, row.enrolment_hash):
            raise Unauthenticated("This enrolment token is wrong, used or out of date.")
        row.enrolment_hash, row.secret_hash = None, digest(secret)


def hear(site: Site, node: str, secret: str, beat: Heartbeat) -> HeartbeatReply:
    """Tell a node its lease. Only a tick grants one; this notes what the node may believe."""
    with site.database.write() as session:
        row, now = _authenticated(session, node, secret), site.clock.now()
        # A node sends one beat at a time, so what it believes now is the most that it ever will
        # from earlier answers. A beat that was overtaken on its way proves nothing.
        believed = (
            min(beat.lease_until, row.told_until) if beat.number > row.beats else row.told_until
        )
        row.told_until, row.beats = max(believed, row.lease_until), max(beat.number, row.beats)
        row.heard_at, row.reports_busy = now, beat.busy
        row.sent_bytes = max(beat.sent_bytes, row.sent_bytes or 0)
        urgent = _note_accounts(session, row, beat, now)
        if beat.joined_for is not None and row.boot_seconds is None:
            _note_boot(session, row, now - beat.joined_for, site.settings.scaling.join_deadline)
        if beat.fault and not row.fault:
            row.fault, urgent = beat.fault, True
        if beat.fault and not row.cordoned_because and row.state in SERVING:
            row.cordoned_because, urgent = beat.fault, True
            events.note(session, row.subject, beat.fault, now, warning=True)
        # A new instance may be born with a recommendation, and so would each replacement.
        is_warned = beat.spot_notice or (beat.rebalance and beat.busy)
        if is_warned and not row.cordoned_because:
            row.cordoned_because, urgent = SPOT_NOTICE if beat.spot_notice else REBALANCE, True
            events.note(session, row.subject, row.cordoned_because, now)
        last_tick = site_row(session)  # the transaction has loaded it already, as its lock
        # It must not join before a whole tick has withdrawn the permits of users whom it lacks.
        is_safe = not row.lacking_users or last_tick.epoch > (last_tick.lacking_epoch or 0) + 1
        expected = is_safe and row.state not in (NodeState.LAUNCHING, NodeState.BOOTING)
        used = ((last_tick.report or {}).get("queue") or {}).get("used")
        is_current = beat.campus_version in (None, last_tick.campus_version or 0)
        orders = HeartbeatReply(
            campus=None if is_current else stored_campus(session),
            lease_until=row.lease_until,
            host=row.host if expected else None,
            slots_used=None if used is None else used.get(row.host, 0),
            counted_at=last_tick.ticked_at,
        )
    if urgent:
        site.request_tick()
    return orders


def relay_mail(site: Site, node: str, secret: str, mail: Mail) -> None:
    with site.database.read() as session:
        _authenticated(session, node, secret)
        mailer = stored_campus(session).mailer
    if mailer:
        deliver(mailer, mail, site.settings.grid.timeout)


def _authenticated(session: Session, node: str, secret: str) -> NodeRow:
    row = session.get(NodeRow, node)
    if not row or row.state not in ARRIVING | SERVING or not matches(secret, row.secret_hash):
        raise Unauthenticated("This node is not known.")
    return row


def _note_accounts(session: Session, row: NodeRow, beat: Heartbeat, now: Moment) -> bool:
    """Return whether the node's permits may have to change."""
    if beat.campus_version == row.campus_version:
        return False
    if newly := sorted({*beat.lacking_users} - {*(row.lacking_users or ())}):
        text = f"It takes no job of {', '.join(newly)}: it cannot have the account as on campus."
        events.note(session, row.subject, text, now, warning=True)
    site = site_row(session)
    if beat.campus_version:
        by_pool = site.lacking_users or {}
        if {*beat.lacking_users} - {*by_pool.get(row.pool, ())}:
            site.lacking_epoch = site.epoch
        site.lacking_users = by_pool | {row.pool: beat.lacking_users}
    had_any = bool(row.campus_version)
    row.campus_version, row.lacking_users = beat.campus_version, beat.lacking_users
    return had_any or bool(newly)


def _note_boot(session: Session, row: NodeRow, joined_at: Moment, longest: Seconds) -> None:
    row.boot_seconds = min(max(joined_at - row.launched_at, 0) + FIRST_REPORT_SECONDS, longest)
    times = site_row(session).boot_times or {}
    latest = [*times.get(row.pool, ()), row.boot_seconds][-BOOTS_REMEMBERED:]
    site_row(session).boot_times = times | {row.pool: latest}


def _self_signed() -> tuple[str, str]:
    """Make the one certificate that nodes trust. It needs no host name and no renewal."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "gridburst node listener")])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=36500),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private.decode(), certificate.public_bytes(pem).decode()
