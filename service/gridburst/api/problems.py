"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from gridburst.common import errors
from gridburst_agents.errors import WorkloadError

_PLACES = ("body", "query", "path", "header")
STATUSES: Mapping[type[Exception], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Invalid: 422,
    errors.TooOften: 429,
    errors.Unavailable: 503,
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    detail: str = Field(examples=["There is no job j7 of yours."])


RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The cause, and what to do next",
        "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
    }
}


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.GridburstError)
    def explained(_: Request, error: errors.GridburstError) -> JSONResponse:
        return _problem(STATUSES.get(type(error), 500), str(error))

    @app.exception_handler(WorkloadError)
    def refused(_: Request, error: WorkloadError) -> JSONResponse:
        return _problem(422, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        if isinstance(error.body, bytes) or error.errors()[0]["type"] == "json_invalid":
            return _problem(422, "The body must be JSON, sent as Content-Type: application/json.")
        return _problem(422, describe(error.errors()))

    app.exception_handler(HTTPException)(unrouted)


def unrouted(request: Request, error: HTTPException) -> JSONResponse:
    detail = f"{error.detail}: {request.method} {request.url.path}"
    return _problem(error.status_code, detail, error.headers)


def describe(faults: Sequence[Any]) -> str:
    """Describe validation errors without their values, which may be large or secret."""
    lines = []
    for fault in faults[:5]:
        *place, last = (str(part) for part in fault["loc"] or ["body"])
        name = ".".join(part for part in (*place, last) if part not in _PLACES) or last
        lines.append(f"{name}: {fault['msg'].removeprefix('Value error, ')}")
    return "; ".join(lines).encode(errors="replace").decode()[:1000]


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse(
        Problem(title=HTTPStatus(status).phrase, status=status, detail=detail).model_dump(),
        status,
        {"WWW-Authenticate": "Bearer"} if status == 401 else headers,
        "application/problem+json",
    )
