"""The dashboard of a `World`, served on loopback, and someone who uses it by keyboard."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from gridburst.auth import logins, tokens
from gridburst.server import create_app

MOST_TABS = 150
_OFF_SCREEN = """[...document.querySelectorAll("main *")].filter((each) =>
    each.checkVisibility() && !each.closest("thead, .unseen, .chart, datalist")
    && each.getBoundingClientRect().right > innerWidth).map((each) => each.outerHTML.slice(0, 80))
    .concat(document.documentElement.scrollWidth > innerWidth ? ["the page"] : [])"""


@contextmanager
def serving(world):
    server = uvicorn.Server(uvicorn.Config(create_app(world.site), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        try:
            yield url
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


class Person:
    def __init__(self, page, world, url):
        self.page, self.world, self.url = page, world, url

    def log_in(self, caller):
        database, clock = self.world.database, self.world.site.clock
        _, token = tokens.create_token(database, clock, caller.user, caller.role)
        link = logins.create_link(database, clock, tokens.authenticate(database, token))
        self.go(f"/login?link={link}")
        self.press("Continue as")

    def go(self, path):
        self.page.goto(self.url + path)

    def tab_to(self, control):
        expect(control).to_be_visible()
        for _ in range(MOST_TABS):
            if control.evaluate("(each) => each === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError("the keyboard cannot reach it")

    def press(self, name, role="button"):
        self.tab_to(self.page.get_by_role(role, name=name).first)
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def follow(self, name):
        self.press(name, "link")

    def type(self, label, text):
        self.tab_to(self.page.get_by_label(label).first)
        self.page.keyboard.press("Control+A")
        self.page.keyboard.type(text)

    def refresh(self):
        """Have the page do now what it does every few seconds."""
        self.page.evaluate("refresh()")

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def faults(self):
        """Return what is off screen, and what axe-core finds serious."""
        found = Axe().run(self.page).response["violations"]
        serious = [
            (each["id"], each["nodes"][0]["html"][:200])
            for each in found
            if each["impact"] in ("serious", "critical")
        ]
        return self.page.evaluate(_OFF_SCREEN) + serious
