import hmac
import secrets
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Cookie, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from gridburst.api.context import Id, TheSite
from gridburst.api.problems import STATUSES
from gridburst.control import access, jobs, money, operate, views
from gridburst.control.paging import Window
from gridburst.control.site import Site
from gridburst.core.errors import Forbidden, GridburstError, Unauthenticated
from gridburst.core.states import ApprovalState
from gridburst.core.tasks import spell_out
from gridburst.core.units import micros
from gridburst.store.secrets import digest

router = APIRouter(include_in_schema=False)

COOKIE = "gridburst"
Login = Annotated[str, Cookie(alias=COOKIE)]
Field = Annotated[str, Form()]

_templates = Environment(
    loader=PackageLoader("gridburst.web"), autoescape=True, undefined=StrictUndefined
)


@router.get("/")
def overview(request: Request, site: TheSite, cookie: Login = "") -> Response:
    try:
        return _overview(site, cookie)
    except Unauthenticated:
        return _login_page(request, cookie)


@router.post("/login")
def log_in(
    request: Request, site: TheSite, token: Field = "", csrf: Field = "", cookie: Login = ""
) -> Response:
    try:
        _check_form(cookie, csrf)
        return _with_cookie(request, _go_home(), access.log_in(site, token.strip()))
    except GridburstError as error:
        return _login_page(request, cookie, error)


@router.post("/logout")
def log_out(request: Request, site: TheSite, csrf: Field = "", cookie: Login = "") -> Response:
    try:
        _check_form(cookie, csrf)
    except Forbidden as error:
        return _login_page(request, cookie, error)
    access.log_out(site, cookie)
    return _go_home()


@router.post("/approvals/{id}/{answer}")
def answer_approval(
    request: Request,
    site: TheSite,
    id: Id,
    answer: Literal["approve", "deny"],
    amount: Annotated[Decimal, Form(ge=0, le=10**12)] = Decimal(0),
    csrf: Field = "",
    cookie: Login = "",
) -> Response:
    try:
        caller = access.logged_in(site, cookie)
        _check_form(cookie, csrf)
        money.answer(site, caller, id, answer == "approve", at_most=micros(amount))
    except Unauthenticated as error:
        return _login_page(request, cookie, error)
    except GridburstError as error:
        return _overview(site, cookie, error)
    return _go_home()


def _overview(site: Site, cookie: str, error: GridburstError | None = None) -> Response:
    caller = access.logged_in(site, cookie)
    budget = money.budgets(site, caller)[0]
    recent = money.list_approvals(site, caller, None, Window(8)).items
    return _render(
        "overview.html",
        cookie,
        error,
        caller=caller,
        status=operate.status(site),
        budget=budget,
        bar=_bar(budget),
        pending=money.list_approvals(site, caller, ApprovalState.PENDING, Window()).items,
        answered=[each for each in recent if each.state is not ApprovalState.PENDING],
        nodes=operate.list_nodes(site, False, Window(50)),
        jobs=jobs.list_jobs(site, caller, None, Window(10)).items,
    )


def _bar(budget: views.Budget) -> dict[str, Decimal]:
    """The spend bar's lengths, as percentages of the cap plus what was approved."""
    whole = Decimal(budget.cap) + Decimal(budget.approved) or 1
    parts = ("spent", "reserved", "cap")
    return {
        part: round(min(100 * Decimal(getattr(budget, part)) / whole, Decimal(100)), 1)
        for part in parts
    }


def _login_page(request: Request, cookie: str, error: GridburstError | None = None) -> Response:
    """A visitor gets a cookie before logging in, so that the log-in form is CSRF-safe too."""
    visitor = cookie or secrets.token_urlsafe()
    response = _render("login.html", visitor, error)
    return response if cookie else _with_cookie(request, response, visitor)


def _render(template: str, cookie: str, error: GridburstError | None, **values: Any) -> Response:
    nonce = secrets.token_urlsafe()
    page = _templates.get_template(template)
    policy = (
        f"default-src 'none'; style-src 'nonce-{nonce}'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    )
    return HTMLResponse(
        page.render(csrf=_form_token(cookie), nonce=nonce, error=error, **values),
        STATUSES.get(type(error), 500) if error else 200,
        {"Content-Security-Policy": policy, "Cache-Control": "no-store"},
    )


def _form_token(cookie: str) -> str:
    """Another site can make a browser send the cookie, but cannot read it to work this out."""
    return digest(f"form {cookie}")


def _check_form(cookie: str, csrf: str) -> None:
    if not cookie or not hmac.compare_digest(digest(csrf), digest(_form_token(cookie))):
        raise Forbidden("That form was out of date, or came from another site. Nothing was done.")


def _with_cookie(request: Request, response: Response, value: str) -> Response:
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, value, httponly=True, samesite="lax", secure=secure)
    return response


def _go_home() -> Response:
    return RedirectResponse("/", 303)


def _when(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %H:%M:%S}"


_templates.filters.update(when=_when, spell_out=spell_out)
