"""Add the dashboard's pages, and its style sheet and scripts, which all come from packages."""

import gzip
from functools import cache
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, FastAPI, Response

from gridburst import optional
from gridburst.web import auth, autoscaler, budget, jobs, overview

router = APIRouter(prefix="/assets")


def add_dashboard(app: FastAPI) -> None:
    """Add the routes. An optional capability's `page_values` adds its part to other pages."""
    extras = optional.modules("gridburst.web.{}")
    app.state.login_attempts = auth.Attempts()
    app.state.page_values = [each.page_values for each in extras if hasattr(each, "page_values")]
    app.include_router(router, include_in_schema=False)
    for pages in (overview, jobs, budget, autoscaler, auth, *extras):
        app.include_router(pages.router, include_in_schema=False)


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


@cache
def _compressed_plotly() -> bytes:
    return gzip.compress(files("plotly").joinpath("package_data/plotly.min.js").read_bytes(), 5)
