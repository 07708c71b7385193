"""What every page shares: who is looking, and how a page is made."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Cookie, Depends, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from gridburst.api.context import TheSite
from gridburst.api.problems import STATUSES
from gridburst.auth import logins, unix
from gridburst.auth.tokens import Caller
from gridburst.autoscaler import operations as autoscaler
from gridburst.budget import answers
from gridburst.common.errors import Forbidden, GridburstError
from gridburst.common.settings import Auth
from gridburst.common.states import ApprovalState
from gridburst.common.units import utc
from gridburst.site import Site
from gridburst.store.paging import Window
from gridburst.store.secrets import digest, matches
from gridburst.web.filters import templates
from gridburst.web.forms import AskFirst, Flash

COOKIE = "gridburst"
PROXY_SECRET = "X-Gridburst-Proxy-Secret"
_HEADERS = {
    # Plotly writes style attributes. No script runs but our own files.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
}

Login = Annotated[str, Cookie(alias=COOKIE)]
Field = Annotated[str, Form()]


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    site: Site
    caller: Caller
    by_proxy: bool

    @property
    def typed(self) -> Mapping[str, str]:
        """The fields of the form that was just refused, if it was on this page."""
        return flash_of(self.request).typed

    def page(self, template: str, error: GridburstError | None = None, **values: Any) -> Response:
        site, caller = self.site, self.caller
        for page_values in self.request.app.state.page_values:
            values = page_values(self, template, values) | values
        overdue = autoscaler.overdue_since(site)
        return render(
            self.request,
            template,
            error,
            me=caller,  # Jinja keeps the name `caller` for itself
            by_proxy=self.by_proxy,
            settings=site.settings,
            now=site.clock.now(),
            is_overdue=overdue is not None,
            ticked_at=utc(overdue) if overdue else None,
            pending=answers.list_approvals(site, caller, ApprovalState.PENDING, Window()).items,
            **values,
        )

    def done(self, path: str, notice: str = "", **values: Any) -> Response:
        """Go on to a page, which shows the notice and the values this once."""
        self.request.state.next_flash = Flash(path, values=values | {"notice": notice})
        return go_to(path)

    def ask_first(self, question: str, yes: str) -> None:
        if "sure" not in self.request.state.fields:
            raise AskFirst(question, yes)


def _visit(request: Request, site: TheSite, cookie: Login = "") -> Visit:
    auth = site.settings.auth
    if user := _user_from_proxy(request, auth):
        caller = unix.by_name(auth, user)
    else:
        caller = logins.logged_in(site.database, site.clock, auth, cookie)
    request.state.visit = visit = Visit(request, site, caller, by_proxy=bool(user))
    return visit


TheVisit = Annotated[Visit, Depends(_visit)]


def check_form(cookie: Login = "", csrf: Field = "") -> None:
    if not cookie or not hmac.compare_digest(digest(csrf), digest(_form_token(cookie))):
        raise Forbidden("That form was out of date, or came from another site. Nothing was done.")


def _posted(visit: TheVisit, _: Annotated[None, Depends(check_form)]) -> Visit:
    return visit


Posted = Annotated[Visit, Depends(_posted)]


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


def flash_of(request: Request) -> Flash:
    flash: Flash | None = getattr(request.state, "flash", None)
    return flash or Flash("")


def address_of(request: Request) -> str:
    return quote(request.url.path) + (f"?{request.url.query}" if request.url.query else "")


def render(
    request: Request, template: str, error: GridburstError | None, **values: Any
) -> Response:
    """Render a page. A visitor gets a cookie too, so that the log-in form is CSRF-safe."""
    cookie, flash = request.cookies.get(COOKIE) or secrets.token_urlsafe(), flash_of(request)
    error = error or flash.error
    page = templates.get_template(template).render(
        csrf=_form_token(cookie),
        once=secrets.token_hex(16),
        error=error,
        path=request.url.path,
        here=address_of(request),
        query=dict(request.query_params),
        **values | dict(flash.values),
    )
    status = STATUSES.get(type(error), 500) if error else 200
    response = HTMLResponse(page.encode(errors="replace"), status, _HEADERS)
    return response if request.cookies.get(COOKIE) else with_cookie(request, response, cookie)


def with_cookie(request: Request, response: Response, value: str) -> Response:
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, value, httponly=True, samesite="lax", secure=secure)
    request.state.new_cookie = value
    return response


def _user_from_proxy(request: Request, auth: Auth) -> str | None:
    """The proxy shows a secret, since any user of its host could send from its address."""
    users = request.headers.getlist(auth.proxy_header) if auth.proxy_header else []
    shown, secret = request.headers.get(PROXY_SECRET, ""), auth.proxy_secret.get_secret_value()
    # With two, the proxy has added its header to a forged one.
    return users[0] if len(users) == 1 and matches(shown, digest(secret)) else None


def _form_token(cookie: str) -> str:
    """Derive the CSRF token from the cookie, which another site can send but not read."""
    return digest(f"form {cookie}")
