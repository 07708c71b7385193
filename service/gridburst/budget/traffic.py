"""Estimate what the nodes' traffic costs. AWS bills it, but no cap can stop it.

A node counts all that it sends, to other nodes too, so the estimate errs high.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from gridburst.common.billing import NOBODY, Payer, midnight, period_start, split
from gridburst.common.settings import Settings
from gridburst.common.units import Micros, Moment, about, micros
from gridburst.notify import outbox
from gridburst.notify.outbox import Notice
from gridburst.store import events
from gridburst.store.tables import NodeRow, TrafficRow, WarningRow

GIGABYTE = 2**30
FEWEST_BYTES = 2**20
"""Less is left to add up, so that heartbeats alone seldom write a row."""

_WARNING = "traffic"


def cost_of(sent_bytes: int, settings: Settings) -> Micros:
    return round(micros(settings.cloud.traffic_price) * Decimal(sent_bytes) / GIGABYTE)


def count(
    session: Session,
    settings: Settings,
    nodes: Iterable[tuple[NodeRow, Mapping[Payer, int]]],
    now: Moment,
) -> None:
    """Share what each node has sent since the last count among its jobs, by their slots."""
    sent = Counter[Payer]()
    for node, users in nodes:
        if (more := (node.sent_bytes or 0) - (node.counted_bytes or 0)) >= FEWEST_BYTES:
            sent.update(split(more, users or {NOBODY: 1}))
            node.counted_bytes = node.sent_bytes
    for (job, user, project), more in sent.items():
        key = {"day": midnight(now), "job": job, "user": user, "project": project or ""}
        row = session.get(TrafficRow, key) or TrafficRow(**key, bytes=0)
        row.bytes += more
        session.add(row)
    if sent:
        _warn(session, settings, now)


def _warn(session: Session, settings: Settings, now: Moment) -> None:
    """Tell the admins each time that the period's traffic has cost `traffic_alarm` more."""
    period, step = period_start(settings.budget.period, now), micros(settings.budget.traffic_alarm)
    total = select(func.sum(TrafficRow.bytes)).where(TrafficRow.day >= period)
    cost = cost_of(sent := int(session.scalar(total) or 0), settings)
    warned = session.get(WarningRow, (period, _WARNING))
    if not step or cost < (warned.limit if warned else 0) + step:
        return
    session.merge(WarningRow(period=period, scope=_WARNING, limit=cost - cost % step))
    title = f"Traffic from nodes has cost about {about(cost)} in this period"
    text = (
        f"They have sent {sent / GIGABYTE:,.1f} GB, which the cap does not cover. "
        "`gridburst traffic --by job` shows whose it is."
    )
    events.note(session, "site", f"{title}. {text}", now, warning=True)
    outbox.post(session, settings, Notice("traffic.high", title, text, "/spend", (), True), now)
