"""What every page shares: who is looking, forms that are safe, and errors as pages."""

import hmac
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Cookie, Depends, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from gridburst.api.context import TheSite
from gridburst.api.problems import STATUSES, describe
from gridburst.auth import tokens
from gridburst.budget import answers
from gridburst.common.errors import Forbidden, GridburstError, Invalid, Unauthenticated
from gridburst.common.states import ApprovalState
from gridburst.site import Site
from gridburst.store.paging import Window
from gridburst.store.secrets import digest
from gridburst.web.filters import templates

COOKIE = "gridburst"
PAGE_SIZE = 50
_HEADERS = {
    # Plotly writes style attributes. No script runs but our own two files.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
}

Login = Annotated[str, Cookie(alias=COOKIE)]
Field = Annotated[str, Form()]


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    site: Site
    caller: tokens.Caller

    def page(self, template: str, error: GridburstError | None = None, **values: Any) -> Response:
        site, caller = self.site, self.caller
        for page_values in self.request.app.state.page_values:
            values = page_values(self, template, values) | values
        return render(
            self.request,
            template,
            error,
            me=caller,  # Jinja keeps the name `caller` for itself
            settings=site.settings,
            now=site.clock.now(),
            pending=answers.list_approvals(site, caller, ApprovalState.PENDING, Window()).items,
            **values,
        )


def _visit(request: Request, site: TheSite, cookie: Login = "") -> Visit:
    request.state.visit = visit = Visit(
        request, site, tokens.logged_in(site.database, site.clock, cookie)
    )
    return visit


TheVisit = Annotated[Visit, Depends(_visit)]


def check_form(cookie: Login = "", csrf: Field = "") -> None:
    if not cookie or not hmac.compare_digest(digest(csrf), digest(_form_token(cookie))):
        raise Forbidden("That form was out of date, or came from another site. Nothing was done.")


def _posted(visit: TheVisit, _: Annotated[None, Depends(check_form)]) -> Visit:
    return visit


Posted = Annotated[Visit, Depends(_posted)]


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


def render(
    request: Request, template: str, error: GridburstError | None, **values: Any
) -> Response:
    """Render a page. A visitor gets a cookie too, so that the log-in form is CSRF-safe."""
    cookie = request.cookies.get(COOKIE) or secrets.token_urlsafe()
    page = templates.get_template(template).render(
        csrf=_form_token(cookie), error=error, path=request.url.path, **values
    )
    status = STATUSES.get(type(error), 500) if error else 200
    response = HTMLResponse(page.encode(errors="replace"), status, _HEADERS)
    return response if request.cookies.get(COOKIE) else with_cookie(request, response, cookie)


def with_cookie(request: Request, response: Response, value: str) -> Response:
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, value, httponly=True, samesite="lax", secure=secure)
    return response


def _form_token(cookie: str) -> str:
    """Derive the CSRF token from the cookie, which another site can send but not read."""
    return digest(f"form {cookie}")


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explaining(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                return await run_in_threadpool(_explain, request, Invalid(describe(error.errors())))
            except GridburstError as error:
                return await run_in_threadpool(_explain, request, error)

        return explaining


def _explain(request: Request, error: GridburstError) -> Response:
    visit: Visit | None = getattr(request.state, "visit", None)
    if visit:
        return visit.page("error.html", error)
    is_arriving = isinstance(error, Unauthenticated) and request.method == "GET"
    wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    then = wanted if is_arriving else "/"
    return render(request, "login.html", None if is_arriving else error, then=then)
