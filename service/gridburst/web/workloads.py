"""A survey's report and a training's loss, drawn here from checked figures."""

from collections.abc import Sequence
from typing import Any

from fastapi import Response
from markupsafe import Markup

from gridburst.api.context import Name
from gridburst.api.turns import in_turn
from gridburst.web.charts import Figure, series
from gridburst.web.filters import money
from gridburst.web.frame import TheVisit, Visit
from gridburst.web.routing import page_router
from gridburst.workloads import results
from gridburst.workloads.operations import of_job
from gridburst_agents.survey.report import render_findings

router = page_router()


@router.get("/surveys/{id}")
@in_turn
def survey_page(visit: TheVisit, id: Name) -> Response:
    survey = results.get_survey(visit.site, visit.caller, id)
    report = render_findings(survey.findings, money(survey.cost)) if survey.findings else ""
    return visit.page("survey.html", workload=survey, report=Markup(report))


@router.get("/trainings/{id}")
@in_turn
def training_page(visit: TheVisit, id: Name) -> Response:
    training = results.get_training(visit.site, visit.caller, id)
    return visit.page("training.html", workload=training, figure=_loss(training.epochs))


def page_values(visit: Visit, template: str, values: dict[str, Any]) -> dict[str, Any]:
    """Add a link to its workload to a job's page."""
    if template != "job.html":
        return {}
    return {"workload": of_job(visit.site.database, visit.caller, values["job"].id)}


def _loss(epochs: Sequence[results.Epoch]) -> Figure:
    numbers, losses = [each.epoch for each in epochs], [each.loss for each in epochs]
    are_few = len(epochs) < 10
    line = series("Loss", numbers, losses, "accent") | {"mode": "lines" + "+markers" * are_few}
    return {
        "data": [line],
        "layout": {
            "showlegend": False,
            "xaxis": {"title": {"text": "Epoch"}, "dtick": 1 if are_few else None},
            "yaxis": {"hoverformat": ".4g"},
        },
    }
