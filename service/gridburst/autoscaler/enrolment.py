"""How a node learns whom to trust, and proves who it is."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import select
from sqlalchemy.orm import Session

from gridburst.cluster.configuration import host_name
from gridburst.common.settings import Service, Settings
from gridburst.common.states import ARRIVING
from gridburst.site import Site
from gridburst.store.database import LIVE, site_row
from gridburst.store.secrets import digest, matches
from gridburst.store.tables import NodeRow


@dataclass(frozen=True, slots=True)
class Identity:
    key: str
    certificate: str


class Enrolment(NamedTuple):
    node: str  # as its user data has it: the first of its batch
    token: str
    secret: str
    address: str  # that the request came from


def listener_identity(session: Session) -> Identity:
    """The node listener's TLS identity. It is in the database so that a standby has it too."""
    row = site_row(session)
    if not (row.listener_key and row.listener_certificate):
        row.listener_key, row.listener_certificate = _self_signed()
    return Identity(row.listener_key, row.listener_certificate)


def user_data(
    settings: Settings, node: NodeRow, token: str, certificate: str, uids: Mapping[str, int]
) -> str:
    """Write the boot script of a batch of nodes, given the first. Jobs can read it."""
    grid, scaling = settings.grid, settings.scaling
    brief = {
        "node": node.id,
        "service": f"https://{settings.service.dialled}",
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


def enrol(site: Site, requests: Sequence[Enrolment]) -> list[bool]:
    """Trade tokens for secrets of the nodes' choosing, and return which trades hold.

    Repeating a trade is harmless.
    """
    with site.database.write() as session:
        answers = [_enrol(session, site.settings.service, request) for request in requests]
    if any(answers):
        site.request_tick()
    return answers


def can_tell_nodes_apart(session: Session, service: Service) -> bool:
    """Whether nodes' own addresses reach the listener. If not, each needs a token of its own.

    A proxy or a load balancer may hide them. A node that was launched alone shows whether one does.
    """
    seen = site_row(session).shows_sources or {}
    return bool(seen.get(service.dialled, service.dialled == service.node_listen))


def _enrol(session: Session, service: Service, request: Enrolment) -> bool:
    row, host = session.get(NodeRow, request.node), host_name(request.address)
    if row and row.batch:
        # Jobs can read the batch's token. But EC2 lets an instance send from no address but its
        # own, and the token is void for that one before any job runs there.
        there = session.scalars(select(NodeRow).where(LIVE, NodeRow.host == host)).all()
        if row.host and not there and matches(request.token, row.enrolment_hash):
            site_row(session).shows_sources = {service.dialled: False}
        row = next((each for each in there if each.batch == row.batch), None)
    if row and matches(request.secret, row.secret_hash):
        return True
    if not row or row.state not in ARRIVING or not matches(request.token, row.enrolment_hash):
        return False
    row.enrolment_hash, row.secret_hash = None, digest(request.secret)
    if row.host:
        site_row(session).shows_sources = {service.dialled: row.host == host}
    return True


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
