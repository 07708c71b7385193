"""Routes for monitors: a health check, and Prometheus's metrics."""

from collections.abc import Iterator, Mapping

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from gridburst.api.context import TheCaller, TheSite
from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler import timings
from gridburst.budget import operations as budgets
from gridburst.common.states import NodeState
from gridburst.store.database import site_row

router = APIRouter(tags=["monitoring"])
_TIMES = {
    timings.TO_JOIN: "From the decision to launch a node until it was ready",
    timings.TO_START: "From a task's submission to its start on a node, counted as it ends",
}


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
    with site.database.read() as session:
        phases = gauge("tick_phase_seconds", "How long each part of the last tick took", "phase")
        for phase, seconds in (site_row(session).report or {}).get("phases", {}).items():
            phases.labels(phase).set(seconds)
        registry.register(_Histograms({name: timings.read(session, name) for name in _TIMES}))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class _Histograms(Collector):
    def __init__(self, stored: Mapping[str, timings.Histogram]) -> None:
        self._stored = stored

    def collect(self) -> Iterator[HistogramMetricFamily]:
        for name, (counts, total) in self._stored.items():
            buckets = list(zip([*map(str, timings.BOUNDS[:-1]), "+Inf"], counts, strict=True))
            yield HistogramMetricFamily(f"gridburst_{name}", _TIMES[name], buckets, total)
