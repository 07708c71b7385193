"""Log-ins without a token: one-time links, and a proxy's header."""

import pytest
from fastapi.testclient import TestClient

from gridburst.auth import logins, tokens, unix
from gridburst.auth.tokens import Caller
from gridburst.common.errors import Invalid, Unauthenticated
from gridburst.common.settings import Auth
from gridburst.config import validate
from gridburst.server import create_app
from gridburst.store.tables import Role
from tests.api.clients import client_of, form_on

SECRET = "known to the proxy alone"
PROXY = {"proxy_header": "X-Remote-User", "proxy_secret": SECRET}
FROM_PROXY = [("X-Remote-User", "daemon"), ("X-Gridburst-Proxy-Secret", SECRET)]


def follow(app, link):
    """Return the page that a new browser ends on."""
    browser = TestClient(app)
    page = browser.get(link)
    return browser.post("/login", data=form_on(page, "/login")) if page.is_success else page


def is_logged_in(page):
    return 'id="menu"' in page.text


def test_a_link_works_once_and_a_preview_does_not_use_it_up(world):
    member = client_of(world)
    link = member.post("/api/v1/logins").json()["link"]
    assert "Continue as daemon" in TestClient(member.app).get(link).text
    assert is_logged_in(follow(member.app, link))
    assert "has been used" in follow(member.app, link).text


def test_a_link_expires_and_is_no_cookie_or_token(world):
    member = client_of(world)
    link = member.post("/api/v1/logins").json()["link"]
    secret = link.partition("=")[2]
    assert not is_logged_in(TestClient(member.app, cookies={"gridburst": secret}).get("/"))
    assert member.get("/api/v1/jobs", headers={"Authorization": f"Bearer {secret}"}).is_error
    browser = TestClient(member.app)
    form = form_on(browser.get(link), "/login")
    world.now += 300
    assert "has expired" in browser.post("/login", data=form).text
    assert not is_logged_in(browser.get("/"))


def test_a_link_ends_with_the_token_that_made_it(world):
    member = client_of(world)
    link = member.post("/api/v1/logins").json()["link"]
    tokens.revoke_token(world.database, world.site.clock, 1)
    assert not is_logged_in(follow(member.app, link))


@pytest.mark.parametrize(
    ("admins", "role"),
    [((), "member"), (("@daemon",), "admin"), (("daemon",), "admin"), (("@bin",), "member")],
)
def test_a_log_ins_role_follows_the_admins_as_they_are_now(world, admins, role):
    cookie = logins.log_in(world.database, world.site.clock, Caller("daemon", Role.ADMIN))
    assert (
        logins.logged_in(world.database, world.site.clock, Auth(admins=admins), cookie).role == role
    )


@pytest.mark.parametrize("uid", [unix.OVERFLOW_UID, 123_456_789])
def test_a_user_id_with_no_account_is_nobody(uid):
    with pytest.raises(Unauthenticated):
        unix.by_uid(Auth(), uid)


def test_the_proxys_user_is_believed_for_pages_and_still_needs_a_forms_token(new_world):
    browser = TestClient(create_app(new_world(auth=PROXY).site), headers=dict(FROM_PROXY))
    page = browser.get("/tokens")
    assert is_logged_in(page) and "Log out" not in page.text
    assert browser.post("/tokens").status_code == 403
    assert "export GRIDBURST_TOKEN" in browser.post("/tokens", data=form_on(page, "/tokens")).text
    assert browser.post("/api/v1/tokens").status_code == 401


@pytest.mark.parametrize(
    ("auth", "headers"),
    [
        ({}, FROM_PROXY),
        ({}, [FROM_PROXY[0], ("X-Gridburst-Proxy-Secret", "")]),
        (PROXY, FROM_PROXY[:1]),
        (PROXY, [FROM_PROXY[0], ("X-Gridburst-Proxy-Secret", SECRET[:-1])]),
        (PROXY, [("X-Remote-User", "root"), *FROM_PROXY]),
        (PROXY, [("X-Remote-User", "no such user"), FROM_PROXY[1]]),
    ],
)
def test_a_forged_header_gets_nothing(new_world, auth, headers):
    browser = TestClient(create_app(new_world(auth=auth).site))
    assert not is_logged_in(browser.get("/", headers=headers))


def test_a_proxy_header_needs_a_secret():
    with pytest.raises(Invalid, match="proxy_secret"):
        validate({"auth": {"proxy_header": "X-Remote-User"}}, None)
