from decimal import Decimal
from typing import Literal

from fastapi import Response

from gridburst.autoscaler import operations as autoscaler
from gridburst.budget import operations as budgets
from gridburst.common.units import parse_duration
from gridburst.jobs.search import Filter, find_jobs
from gridburst.store.paging import Window
from gridburst.web import charts
from gridburst.web.frame import TheVisit
from gridburst.web.routing import page_router

router = page_router()


@router.get("/")
def overview(visit: TheVisit, span: Literal["1h", "1d", "7d", "30d"] = "1d") -> Response:
    site, caller = visit.site, visit.caller
    budget = budgets.budgets(site, caller)[0]
    return visit.page(
        "overview.html",
        status=autoscaler.status(site, caller),
        budget=budget,
        bar=_bar(budget),
        span=span,
        figures=charts.over_time(autoscaler.past(site, parse_duration(span))),
        jobs=find_jobs(site.database, caller, Filter(), Window(5)).items,
    )


def _bar(budget: budgets.Budget) -> dict[str, Decimal]:
    """The spend bar's lengths, as percentages of the cap plus what was approved."""
    whole = Decimal(budget.cap) + Decimal(budget.approved) or 1
    return {
        part: round(min(100 * Decimal(getattr(budget, part)) / whole, Decimal(100)), 1)
        for part in ("spent", "reserved", "cap")
    }
