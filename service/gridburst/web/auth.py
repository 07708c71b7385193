import threading
from collections import Counter
from typing import Annotated

from fastapi import Depends, Form, Request, Response

from gridburst.api.context import Id, TheSite
from gridburst.auth import logins, tokens
from gridburst.auth.tokens import Token
from gridburst.common.errors import TooOften, Unauthenticated
from gridburst.common.units import MINUTE, Moment
from gridburst.store.tables import Role
from gridburst.web.forms import local_path
from gridburst.web.frame import (
    Field,
    Login,
    Posted,
    TheVisit,
    check_form,
    go_to,
    render,
    with_cookie,
)
from gridburst.web.routing import page_router

router = page_router()
FAILURES_A_MINUTE = 10


@router.get("/tokens")
def token_list(visit: TheVisit) -> Response:
    own = map(Token.model_validate, tokens.list_tokens(visit.site.database, visit.caller))
    return visit.page("tokens.html", tokens=list(own), new=None)


@router.post("/tokens")
def create(visit: Posted, role: Annotated[Role, Form()] = Role.MEMBER) -> Response:
    new = tokens.create_own_token(visit.site.database, visit.site.clock, visit.caller, role)
    return visit.done("/tokens", new=new)


@router.post("/tokens/{id}/revoke")
def revoke(visit: Posted, id: Id) -> Response:
    loss = "You logged in with it, and" if id == visit.caller.token else "Whatever uses it"
    visit.ask_first(f"Revoke token {id}? {loss} will be shut out.", "Revoke it")
    tokens.revoke_token(visit.site.database, visit.site.clock, id, visit.caller)
    return visit.done("/tokens", f"Token {id} is revoked.")


class Attempts:
    """Failed log-ins in the present minute, by the address that they came from."""

    def __init__(self) -> None:
        self._minute = 0
        self._failures = Counter[str]()
        self._lock = threading.Lock()

    def count(self, address: str, now: Moment, failed: bool = False) -> int:
        with self._lock:
            if self._minute != now // MINUTE:
                self._minute, self._failures = now // MINUTE, Counter()
            self._failures.update([address] * failed)
            return self._failures[address]


@router.get("/login")
def follow_link(request: Request, site: TheSite, link: str = "") -> Response:
    """Ask before a link is used up, since mail and chat programs fetch links to preview them."""
    if not link:
        return go_to("/")  # every page shows a visitor the log-in form
    user = logins.user_of_link(site.database, site.clock, link)
    return render(request, "login.html", None, user=user)


@router.post("/login", dependencies=[Depends(check_form)])
def log_in(
    request: Request, site: TheSite, token: Field = "", link: Field = "", back: Field = "/"
) -> Response:
    if link:
        return with_cookie(request, go_to("/"), logins.use_link(site.database, site.clock, link))
    attempts: Attempts = request.app.state.login_attempts
    address, now = request.client.host if request.client else "", site.clock.now()
    if attempts.count(address, now) >= FAILURES_A_MINUTE:
        raise TooOften("Too many wrong tokens have come from here. Try again in a minute.")
    try:
        caller = tokens.authenticate(site.database, token.strip())
    except Unauthenticated:
        attempts.count(address, now, failed=True)
        raise
    cookie = logins.log_in(site.database, site.clock, caller)
    return with_cookie(request, go_to(local_path(back)), cookie)


@router.post("/logout", dependencies=[Depends(check_form)])
def log_out(site: TheSite, cookie: Login = "") -> Response:
    logins.log_out(site.database, cookie)
    return go_to("/")
