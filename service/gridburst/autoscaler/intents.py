"""Store the nodes to launch, with their money and the exact calls, before EC2 hears of them."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy.orm import Session

from gridburst.autoscaler.decision.actions import Launch
from gridburst.autoscaler.decision.health import image_of
from gridburst.autoscaler.enrolment import can_tell_nodes_apart, listener_identity, user_data
from gridburst.autoscaler.lease_tags import paid_until
from gridburst.budget.ledger import Ledger
from gridburst.cloud.ec2 import Request, bid_of
from gridburst.common.alarms import Alarms
from gridburst.common.billing import Payer, midnight
from gridburst.common.pools import Pool
from gridburst.common.settings import Scaling, Settings
from gridburst.common.states import NodeState
from gridburst.common.units import Moment
from gridburst.grid.accounting_files import Cursor
from gridburst.grid.helpers import unix_account
from gridburst.site import Site
from gridburst.store import events
from gridburst.store.database import site_row
from gridburst.store.secrets import digest, new_secret
from gridburst.store.tables import BackoffRow, NodeRow

NODES_PER_CALL = 100
"""As AWS advises."""


class Makings(NamedTuple):
    """What a launch needs from outside, looked up before the transaction opens."""

    root_volumes: Mapping[str, Request]  # by pool, for those whose image can be read
    uids: dict[str, int]
    accounting_end: Cursor  # the node's runs are recorded after this


def look_up(site: Site, launches: Sequence[Launch], alarms: Alarms) -> Makings | None:
    if not launches:
        return None
    volumes = {}
    for pool in {launch.pool.name: launch.pool for launch in launches}.values():
        with alarms.catching():
            volumes[pool.name] = site.cloud.root_volume(pool)
    with alarms.catching():
        uids = {user: unix_account(user).pw_uid for user in site.settings.nodes.required_users}
        return Makings(volumes, uids, site.grid.accounting_end() or Cursor())
    return None


def reserve(
    settings: Settings, session: Session, ledger: Ledger, launch: Launch, now: Moment
) -> NodeRow | None:
    """Store a node and reserve its money. The ledger has the last word on what is affordable."""
    row = new_row(session, launch.pool, launch.subnet, launch.payer, now)
    row.state, row.reason, row.reservation = NodeState.LAUNCHING, launch.reason, launch.reservation
    row.resources, row.image = dict(launch.resources), image_of(launch.pool, settings.cloud)
    row.retire_margin = settings.scaling.retire_margin
    if not ledger.lease(row, launch.lease_until, launch.shares):
        return None
    row.told_until = launch.needed_until
    session.add(row)
    events.note(session, row.subject, row.reason, now, row.state)
    return row


def store_calls(
    site: Site, session: Session, funded: Sequence[tuple[NodeRow, Launch]], makings: Makings
) -> list[list[NodeRow]]:
    """Divide new nodes into batches, and store the call for each."""
    alike, pools = defaultdict(list), {launch.pool.name: launch.pool for _, launch in funded}
    for row, _ in funded:
        alike[row.pool, row.subnet, _boot_class(row, site.settings.scaling)].append(row)
    most = NODES_PER_CALL if can_tell_nodes_apart(session, site.settings.service) else 1
    calls = []
    for (name, subnet, _), rows in alike.items():
        backoff, types = session.get(BackoffRow, (name, subnet)), pools[name].instance_types
        kind = types[backoff.refusals % len(types) if backoff else 0]
        pool = pools[name].model_copy(update={"instance_type": kind})
        size = min(most, (backoff and backoff.most_nodes) or most)
        for start in range(0, len(rows), size):
            calls.append(batch := rows[start : start + size])
            _store_call(site, session, batch, pool, makings)
    if calls and not site_row(session).usage_cursor:
        site_row(session).usage_cursor = makings.accounting_end._asdict()
    return calls


def repeatable(wanted: Iterable[NodeRow]) -> list[list[NodeRow]]:
    """Return the calls all of whose nodes are still wanted. A repeat may launch every one."""
    calls = defaultdict(list)
    for row in sorted(wanted, key=lambda row: row.number):
        calls[row.batch or row.id].append(row)
    return [rows for rows in calls.values() if (rows[0].request or {}).get("MaxCount") == len(rows)]


def new_row(
    session: Session, pool: Pool, subnet: str, payer: Payer, launched_at: Moment
) -> NodeRow:
    site = site_row(session)
    site.nodes_made += 1
    return NodeRow(
        number=site.nodes_made,
        id=f"n-{secrets.token_hex(5)}",  # random, so that a restored database repeats none
        pool=pool.name,
        subnet=subnet,
        slots=pool.slots,
        resources={},
        spot=pool.spot,
        price_per_hour=pool.meter(launched_at).price_per_hour,
        billing_seconds=pool.billing,
        launched_at=launched_at,
        calls=0,
        called_at=launched_at,
        payer_job=payer.job,
        payer_user=payer.user,
        payer_project=payer.project,
        lease_until=launched_at,
        told_until=launched_at,
        settled_until=launched_at,
        unshared_from=midnight(launched_at),
    )


def _boot_class(row: NodeRow, scaling: Scaling) -> int:
    """Nodes of a batch boot with the shortest of their leases, so only similar ones share a batch.

    Each learns its own as it enrols, and so no lease matters past the deadline for that.
    """
    longest = scaling.join_deadline + scaling.closing_seconds
    return min(row.told_until - row.launched_at, longest) // scaling.shutdown_seconds


def _store_call(
    site: Site, session: Session, rows: Sequence[NodeRow], pool: Pool, makings: Makings
) -> None:
    first, token, told_until = rows[0], new_secret(), min(row.told_until for row in rows)
    for row in rows:
        row.batch, row.instance_type = first.id if len(rows) > 1 else None, pool.instance_type
        row.told_until, row.enrolment_hash = told_until, digest(token)
    certificate, volume = listener_identity(session).certificate, makings.root_volumes[pool.name]
    script = user_data(site.settings, first, token, certificate, makings.uids)
    first.request = site.cloud.launch_request(
        first.id, pool, first.subnet, volume, script, min(map(paid_until, rows)), len(rows)
    )
    for row in rows:
        row.bid = bid_of(first.request)
