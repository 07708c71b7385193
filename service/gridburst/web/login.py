import re
import threading
from collections import Counter

from fastapi import Depends, Request, Response

from gridburst.api.context import TheSite
from gridburst.auth import tokens
from gridburst.common.errors import GridburstError, TooOften, Unauthenticated
from gridburst.common.units import MINUTE, Moment
from gridburst.web.frame import Field, Login, check_form, go_to, page_router, render, with_cookie

FAILURES_A_MINUTE = 10

router = page_router()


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
    """Every page is the log-in form to a visitor."""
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
