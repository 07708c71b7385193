"""Errors as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from gridburst.core import errors

STATUSES: Mapping[type[Exception], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Invalid: 422,
    errors.Unavailable: 503,
}


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.GridburstError)
    def explained(_: Request, error: errors.GridburstError) -> JSONResponse:
        return _problem(STATUSES.get(type(error), 500), str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        if isinstance(error.body, bytes) or error.errors()[0]["type"] == "json_invalid":
            return _problem(422, "The body must be JSON, sent as Content-Type: application/json.")
        # The offending values are left out: they may be large, or secret.
        faults = (
            f"{'.'.join(map(str, each['loc'][1:])) or each['loc'][0]}: "
            + each["msg"].removeprefix("Value error, ")
            for each in error.errors()[:5]
        )
        return _problem(422, "; ".join(faults).encode(errors="replace").decode()[:1000])

    @app.exception_handler(HTTPException)
    def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        detail = f"{error.detail}: {request.method} {request.url.path}"
        return _problem(error.status_code, detail, error.headers)


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return JSONResponse(
        body | {"detail": detail},
        status,
        {"WWW-Authenticate": "Bearer"} if status == 401 else headers,
        "application/problem+json",
    )
