"""The style sheet and the scripts, all from installed packages."""

import gzip
from functools import cache
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Response

router = APIRouter(prefix="/assets")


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
