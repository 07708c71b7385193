import re
import threading
from collections import Counter
from typing import Annotated

from fastapi import Depends, Form, Request, Response

from gridburst.api.context import Id, TheSite
from gridburst.auth import tokens
from gridburst.auth.tokens import NewToken, Token
from gridburst.common.errors import GridburstError, TooOften, Unauthenticated
from gridburst.common.units import MINUTE, Moment
from gridburst.store.tables import Role
from gridburst.web.frame import (
    Field,
    Login,
    Posted,
    TheVisit,
    Visit,
    check_form,
    go_to,
    page_router,
    render,
    with_cookie,
)

router = page_router()
FAILURES_A_MINUTE = 10


@router.get("/tokens")
def token_list(visit: TheVisit) -> Response:
    return _page(visit, None)


@router.post("/tokens")
def create(visit: Posted, role: Annotated[Role, Form()] = Role.MEMBER) -> Response:
    return _page(
        visit, tokens.create_own_token(visit.site.database, visit.site.clock, visit.caller, role)
    )


@router.post("/tokens/{id}/revoke")
def revoke(visit: Posted, id: Id) -> Response:
    tokens.revoke_token(visit.site.database, visit.site.clock, id, visit.caller)
    return go_to("/tokens")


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
def show_form() -> Response:
    """Redirect to the overview, since every page shows a visitor the log-in form."""
    return go_to("/")


@router.post("/login", dependencies=[Depends(check_form)])
def log_in(request: Request, site: TheSite, token: Field = "", then: Field = "/") -> Response:
    attempts: Attempts = request.app.state.login_attempts
    address, now = request.client.host if request.client else "", site.clock.now()
    then = then if re.fullmatch(r"/(\w[\w/?=&.-]*)?", then) else "/"  # never another site
    try:
        if attempts.count(address, now) >= FAILURES_A_MINUTE:
            raise TooOften("Too many wrong tokens have come from here. Try again in a minute.")
        return with_cookie(
            request, go_to(then), tokens.log_in(site.database, site.clock, token.strip())
        )
    except GridburstError as error:
        attempts.count(address, now, failed=isinstance(error, Unauthenticated))
        return render(request, "login.html", error, then=then)


@router.post("/logout", dependencies=[Depends(check_form)])
def log_out(site: TheSite, cookie: Login = "") -> Response:
    tokens.log_out(site.database, cookie)
    return go_to("/")


def _page(visit: Visit, new: NewToken | None) -> Response:
    own = map(Token.model_validate, tokens.list_tokens(visit.site.database, visit.caller))
    return visit.page("tokens.html", tokens=list(own), new=new)
