from fastapi.testclient import TestClient

from gridburst.auth import tokens
from gridburst.server import create_app
from gridburst.web.frame import COOKIE
from tests.world.world import MEMBER


def client_of(world, caller=MEMBER, app=None):
    """It has a token for the API, and a log-in for the pages."""
    _, token = tokens.create_token(world.site.database, world.site.clock, caller.user, caller.role)
    return TestClient(
        app or create_app(world.site),
        headers={"Authorization": f"Bearer {token}"},
        cookies={COOKIE: tokens.log_in(world.site.database, world.site.clock, token)},
    )
