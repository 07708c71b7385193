"""Tell the backstop in AWS, through each instance's tag, until when the instance is paid for."""

from collections import defaultdict
from collections.abc import Iterable

from gridburst.autoscaler.actuate import LiveNodes
from gridburst.cluster.instances import Instance, Power
from gridburst.common.states import ARRIVING, SERVING
from gridburst.common.units import Moment
from gridburst.site import Site
from gridburst.store.tables import NodeRow

INSTANCES_A_CALL = 500


def paid_until(row: NodeRow) -> Moment:
    """Round a node's lease up, so that its tag seldom changes and many nodes share a call."""
    step = row.retire_margin or 1
    return -(-max(row.lease_until, row.told_until) // step) * step


def tag_leases(site: Site, listed: Iterable[Instance], nodes: LiveNodes) -> None:
    """Correct the tags that the tick saw, the most urgent first."""
    tagged = {i.id: i.paid_until or 0 for i in listed if i.power is Power.ON}
    rows = (row for row in nodes.in_state(*ARRIVING, *SERVING) if row.instance_id in tagged)
    stale = defaultdict(list)
    for row in sorted(rows, key=lambda row: tagged[row.instance_id or ""]):
        if tagged[instance := row.instance_id or ""] != paid_until(row):
            stale[paid_until(row)].append(instance)
    for moment, instances in stale.items():
        for start in range(0, len(instances), INSTANCES_A_CALL):
            site.cloud.tag_paid_until(instances[start : start + INSTANCES_A_CALL], moment)
        if nodes.is_out_of_time():
            return
