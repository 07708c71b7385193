"""List and start surveys and trainings, and draw their results from checked figures."""

from collections.abc import Sequence
from typing import Any

from fastapi import Response
from markupsafe import Markup

from gridburst.api.context import Name, Offset
from gridburst.api.turns import in_turn
from gridburst.store.paging import Window
from gridburst.web.charts import Figure, series
from gridburst.web.filters import PAGE_SIZE, money
from gridburst.web.frame import Posted, TheVisit, Visit, go_to
from gridburst.web.routing import page_router
from gridburst.web.workloads import forms
from gridburst.workloads import results
from gridburst.workloads.operations import of_job, of_plan
from gridburst.workloads.tables import Kind
from gridburst_agents.survey.report import render_findings

router = page_router()


@router.get("/surveys")
@in_turn
def survey_list(visit: TheVisit, offset: Offset = 0) -> Response:
    return _list(visit, Kind.SURVEY, offset)


@router.get("/trainings")
@in_turn
def training_list(visit: TheVisit, offset: Offset = 0) -> Response:
    return _list(visit, Kind.TRAINING, offset)


@router.get("/surveys/new")
def survey_form(visit: TheVisit) -> Response:
    return forms.show(visit, Kind.SURVEY)


@router.get("/trainings/new")
def training_form(visit: TheVisit) -> Response:
    return forms.show(visit, Kind.TRAINING)


@router.post("/surveys")
@in_turn
def start_survey(visit: Posted) -> Response:
    return go_to(forms.send(visit, Kind.SURVEY))


@router.post("/trainings")
@in_turn
def start_training(visit: Posted) -> Response:
    return go_to(forms.send(visit, Kind.TRAINING))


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
    """Add a link to its workload to the page of a job or a plan."""
    if template == "job.html":
        return {"workload": of_job(visit.site.database, visit.caller, values["job"].id)}
    if template == "plan.html":
        return {"workload": of_plan(visit.site.database, visit.caller, values["plan"].id)}
    return {}


def _list(visit: Visit, kind: Kind, offset: int) -> Response:
    found = results.list_workloads(visit.site, visit.caller, kind, Window(PAGE_SIZE, offset))
    return visit.page("workloads.html", kind=kind, found=found)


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
