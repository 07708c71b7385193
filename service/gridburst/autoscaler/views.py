"""Nodes, events and the site's status, as the API shows them."""

from datetime import datetime

from pydantic import Field

from gridburst.common.states import NodeState
from gridburst.common.views import Money, View


class Explanation(View):
    grid_id: int
    seen: bool = Field(description="false if the job is newer than the last tick; ask again soon")
    reason: str
    node_would_help: bool
    next_step: str
    as_of: datetime


class Node(View):
    id: str
    state: NodeState
    reason: str
    pool: str
    host: str | None
    instance_id: str | None
    slots: int
    slots_used: int = 0
    cost: Money = "0.00"
    launched_at: datetime
    lease_until: datetime
    bills_again_at: datetime | None = Field(default=None, description="null if by the second")
    ended_at: datetime | None


class Event(View):
    id: int
    at: datetime
    subject: str
    state: str | None
    message: str


class Status(View):
    ticked_at: datetime | None
    healthy: bool
    paused_because: str | None
    failed_boots: int
    pending_approvals: int
    tasks: dict[str, int] | None = Field(description="the whole queue; null if it is unreadable")
    nodes: dict[NodeState, int]
    tunnels: dict[str, bool] = Field(description="whether each of the VPN's is up, by address")
    notes: list[str] = Field(description="why waiting jobs got no node")
    alarms: list[str]
