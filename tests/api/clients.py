from html.parser import HTMLParser

from fastapi.testclient import TestClient

from gridburst.auth import logins, tokens
from gridburst.server import create_app
from gridburst.web.frame import COOKIE
from tests.world.world import MEMBER


def client_of(world, caller=MEMBER, app=None):
    """It has a token for the API, and a log-in for the pages."""
    database, clock = world.site.database, world.site.clock
    _, token = tokens.create_token(database, clock, caller.user, caller.role)
    return TestClient(
        app or create_app(world.site),
        headers={"Authorization": f"Bearer {token}"},
        cookies={COOKIE: logins.log_in(database, clock, tokens.authenticate(database, token))},
    )


def form_on(page, action):
    """Return the filled-in fields of the first form on a page that goes to `action`."""
    parser = _Forms()
    parser.feed(page.text)
    return next(fields for target, fields in parser.forms if target == action)


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms = []

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        if tag == "form":
            self.forms.append((named.get("action"), {}))
        elif tag == "input" and named.get("value"):
            self.forms[-1][1][named.get("name")] = named["value"]
        elif "formaction" in named:
            self.forms.append((named["formaction"], self.forms[-1][1]))
