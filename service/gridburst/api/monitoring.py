"""Routes for monitors: a health check, and Prometheus's metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from gridburst.api.context import TheCaller, TheSite
from gridburst.autoscaler import operations as autoscaler
from gridburst.budget import operations as budgets
from gridburst.common.states import NodeState

router = APIRouter(tags=["monitoring"])


@router.get("/healthz")
def health(site: TheSite) -> JSONResponse:
    """200 while ticks keep finishing, else 503. It needs no token."""
    status = autoscaler.status(site)
    body = status.model_dump(mode="json", include={"healthy", "ticked_at"})
    return JSONResponse(body, 200 if status.healthy else 503)


@router.get("/metrics", response_class=Response)
def metrics(site: TheSite, caller: TheCaller) -> Response:
    """Read from the database, so that a standby and a cron-driven site report the same."""
    status, registry = autoscaler.status(site), CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"gridburst_{name}", meaning, labels, registry=registry)

    ticked_at = status.ticked_at.timestamp() if status.ticked_at else 0
    gauge("last_tick_timestamp_seconds", "When the last tick finished").set(ticked_at)
    gauge("alarms", "Things that went wrong in the last tick").set(len(status.alarms))
    gauge("paused", "Whether buying is paused").set(bool(status.paused_because))
    gauge("failed_boots", "Nodes in a row that failed to join").set(status.failed_boots)
    gauge("pending_approvals", "Requests that await an answer").set(status.pending_approvals)
    nodes = gauge("nodes", "Cloud nodes", "state")
    for state in sorted(set(NodeState) - {NodeState.TERMINATED}):
        nodes.labels(state).set(status.nodes.get(state, 0))
    tunnels = gauge("tunnel_up", "Whether a tunnel of the VPN carries routes", "address")
    for address, up in status.tunnels.items():
        tunnels.labels(address).set(up)
    tasks = gauge("tasks", "Tasks in the whole queue", "activity")
    for activity, count in (status.tasks or {}).items():
        tasks.labels(activity).set(count)
    amounts = gauge("budget_dollars", "The present budget period", "scope", "kind")
    for budget in budgets.budgets(site, caller):
        for kind in ("cap", "approved", "spent", "reserved"):
            amounts.labels(budget.scope, kind).set(float(getattr(budget, kind)))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
