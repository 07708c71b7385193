"""Add the dashboard's pages, and its style sheet and scripts, which all come from packages."""

import gzip
from functools import cache
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException

from gridburst import optional
from gridburst.api import problems
from gridburst.common.errors import Invalid, NotFound
from gridburst.web import auth, autoscaler, budget, jobs, output, overview
from gridburst.web.forms import Forms
from gridburst.web.frame import render

router = APIRouter(prefix="/assets")


def add_dashboard(app: FastAPI) -> None:
    """Add the routes. An optional capability's `page_values` adds its part to other pages."""
    extras = optional.modules("gridburst.web.{}")
    app.state.login_attempts = auth.Attempts()
    app.state.forms = Forms()
    app.state.page_values = [each.page_values for each in extras if hasattr(each, "page_values")]
    app.include_router(router, include_in_schema=False)
    for pages in (overview, jobs, output, budget, autoscaler, auth, *extras):
        app.include_router(pages.router, include_in_schema=False)
    app.add_exception_handler(HTTPException, _unrouted)


@router.get("/plotly.js")
def plotly() -> Response:
    headers = {"Content-Encoding": "gzip", "Cache-Control": "max-age=86400"}
    return Response(_compressed_plotly(), headers=headers, media_type="text/javascript")


@router.get("/{name}")
def own(name: Literal["style.css", "live.js"]) -> Response:
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(
        files("gridburst.web").joinpath("templates", name).read_bytes(), media_type=kind
    )


def _unrouted(request: Request, error: Exception) -> Response:
    """Answer a browser at a wrong address with a page, and a program as the API does."""
    assert isinstance(error, HTTPException)
    if request.url.path.startswith("/api/") or "text/html" not in request.headers.get("accept", ""):
        return problems.unrouted(request, error)
    is_lost = error.status_code in (404, 405)
    said = NotFound("There is no page at this address.") if is_lost else Invalid(error.detail)
    return render(request, "lost.html", said)


@cache
def _compressed_plotly() -> bytes:
    return gzip.compress(files("plotly").joinpath("package_data/plotly.min.js").read_bytes(), 5)
