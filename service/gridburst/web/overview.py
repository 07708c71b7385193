from decimal import Decimal
from typing import Literal

from fastapi import Response

from gridburst.control import jobs, money, operate, views
from gridburst.control.paging import Window
from gridburst.core.units import parse_duration
from gridburst.web import charts
from gridburst.web.frame import TheVisit, page_router

router = page_router()


@router.get("/")
def overview(visit: TheVisit, span: Literal["1h", "1d", "7d", "30d"] = "1d") -> Response:
    site, caller = visit.site, visit.caller
    budget = money.budgets(site, caller)[0]
    return visit.page(
        "overview.html",
        status=operate.status(site),
        budget=budget,
        bar=_bar(budget),
        span=span,
        figures=charts.over_time(operate.past(site, parse_duration(span))),
        jobs=jobs.list_jobs(site, caller, None, Window(5)).items,
    )


def _bar(budget: views.Budget) -> dict[str, Decimal]:
    """The spend bar's lengths, as percentages of the cap plus what was approved."""
    whole = Decimal(budget.cap) + Decimal(budget.approved) or 1
    return {
        part: round(min(100 * Decimal(getattr(budget, part)) / whole, Decimal(100)), 1)
        for part in ("spent", "reserved", "cap")
    }
