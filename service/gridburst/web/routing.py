"""Routes whose errors are pages, and whose forms lead back to the page that they were on."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError

from gridburst.api.app import MAX_BODY_BYTES
from gridburst.api.problems import describe
from gridburst.auth.logins import PLEASE_LOG_IN
from gridburst.common.errors import GridburstError, Invalid, Unauthenticated
from gridburst.web.forms import Answer, AskFirst, Flash, Forms, local_path
from gridburst.web.frame import COOKIE, Visit, address_of, go_to, render

REFRESHING = "X-Refreshing"
"""Sent by a page that keeps itself fresh, which must not use up what is meant for another."""
_LABELS = {
    "amount": "Dollars",
    "cap": "Ask me past",
    "dollars": "The amount",
    "end": "Until",
    "price": "The amount",
    "scope": "Budget",
    "start": "From",
    "task_runtime": "One task takes",
    "value": "The amount",
    "workdir": "Submit from",
}
_NOT_TYPED = ("csrf", "once", "back", "token", "link")

_Handler = Callable[[Request], Awaitable[Response]]


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def route(request: Request) -> Response:
            return await (_post if request.method == "POST" else _get)(request, handle)

        return route


async def _get(request: Request, handle: _Handler) -> Response:
    forms: Forms = request.app.state.forms
    cookie = _cookie(request)
    flash = None if REFRESHING in request.headers else forms.flashes.get(cookie)
    if flash and flash.path == address_of(request):
        request.state.flash = forms.flashes.pop(cookie)
    try:
        return await handle(request)
    except (RequestValidationError, GridburstError) as error:
        return await run_in_threadpool(_explain, request, _in_words(error))


async def _post(request: Request, handle: _Handler) -> Response:
    forms: Forms = request.app.state.forms
    cookie, body = _cookie(request), await request.body()
    fields = request.state.fields = dict(await request.form(max_part_size=MAX_BODY_BYTES))
    if "once" in fields:
        whole = f"{cookie} {request.url.path} ".encode() + body
        answer = await forms.once(whole, lambda: _answer(request, handle))
    else:
        answer = await _answer(request, handle)
    if answer.flash and cookie:
        forms.flashes[cookie] = answer.flash
    return answer.response


async def _answer(request: Request, handle: _Handler) -> Answer:
    forms: Forms = request.app.state.forms
    fields, cookie = request.state.fields, _cookie(request)
    back = local_path(fields.get("back"))
    typed = {n: text for n, text in fields.items() if n not in _NOT_TYPED and isinstance(text, str)}
    try:
        response = await handle(request)
    except AskFirst as asked:
        values = {"asked": asked, "action": request.url.path, "fields": typed}
        return Answer(go_to(back), Flash(back, values={"confirmation": values}))
    except (RequestValidationError, ValidationError, GridburstError) as error:
        if isinstance(error, Unauthenticated) and typed and cookie:
            forms.flashes[f"draft {cookie}"] = Flash(back, typed=typed)
        return Answer(go_to(back), Flash(back, _in_words(error), typed=typed))
    # A log-in leads back to the form that was sent while the last one had run out.
    if (new := getattr(request.state, "new_cookie", None)) and f"draft {cookie}" in forms.flashes:
        draft = forms.flashes[new] = forms.flashes.pop(f"draft {cookie}")
        response.headers["Location"] = draft.path
    return Answer(response, getattr(request.state, "next_flash", None))


def _cookie(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def _in_words(error: RequestValidationError | ValidationError | GridburstError) -> GridburstError:
    """Name each field as its form does. The copy holds no traceback, since it may be kept."""
    if isinstance(error, GridburstError):
        return type(error)(str(error))
    faults = []
    for fault in error.errors():
        names = [each for each in fault["loc"] if isinstance(each, str) and each.isidentifier()]
        name = names[-1] if names else "form"
        faults.append({**fault, "loc": [_LABELS.get(name, name.capitalize())]})
    return Invalid(describe(faults))


def _explain(request: Request, error: GridburstError) -> Response:
    visit: Visit | None = getattr(request.state, "visit", None)
    if visit:
        return visit.page("error.html", error)
    is_arriving = isinstance(error, Unauthenticated) and str(error) == PLEASE_LOG_IN
    return render(request, "login.html", None if is_arriving else error, user=None)
