"""Give booted nodes their hosts in Grid Engine, with a few commands for hundreds of them."""

from collections import defaultdict
from collections.abc import Sequence

from gridburst.autoscaler.actuate import Change, LiveNodes
from gridburst.autoscaler.gate import Gate
from gridburst.common.alarms import Alarms
from gridburst.common.states import NodeState
from gridburst.site import Site
from gridburst.store.tables import NodeRow

_ENDING = (NodeState.TERMINATING, NodeState.VACATING)


def admit(
    site: Site, nodes: LiveNodes, rows: Sequence[NodeRow], gate: Gate, alarms: Alarms
) -> None:
    for batch in nodes.batches(_with_free_names(nodes, rows)):
        by_pool = defaultdict(list)
        with alarms.catching():
            resources = {row.host or "": {"slots": row.slots, **row.resources} for row in batch}
            refusals = site.grid.hosts.create(resources)
            for row in batch:
                if refusal := refusals.get(row.host or ""):
                    alarms.raise_(refusal)
                else:
                    by_pool[row.pool].append(row)
        for pool, created in by_pool.items():
            with alarms.catching():
                gate.ensure_closed()
                _open(site, nodes, pool, created)


def _with_free_names(nodes: LiveNodes, rows: Sequence[NodeRow]) -> list[NodeRow]:
    """Leave out each node whose host name another still has. EC2 reuses an address at once."""
    by_host = defaultdict(list)
    for row in nodes.rows.values():
        if row.state is not NodeState.TERMINATED:
            by_host[row.host].append(row)
    return [
        row
        for row in rows
        if row.host
        and not any(o.number < row.number or o.state in _ENDING for o in by_host[row.host])
    ]


def _open(site: Site, nodes: LiveNodes, pool: str, rows: Sequence[NodeRow]) -> None:
    hosts, joined = site.grid.hosts, {"joined_at": site.clock.now()}
    hosts.admit([row.host or "" for row in rows], pool)
    if booked := [r.host or "" for r in rows if r.reservation and r.state is NodeState.BOOTING]:
        hosts.close(booked)  # until their reservation exists
    nodes.transition(
        [
            Change(row, NodeState.JOINING, f"Grid Engine expects it as {row.host}", joined)
            if row.state is NodeState.BOOTING
            else Change(row, NodeState.READY, row.reason)
            for row in rows
        ]
    )
