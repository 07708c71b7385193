from fastapi.testclient import TestClient

from gridburst.control import access
from gridburst.server import create_app
from gridburst.web.frame import COOKIE
from tests.world.world import MEMBER


def client_of(world, caller=MEMBER, app=None):
    """It has a token for the API, and a log-in for the pages."""
    _, token = access.create_token(world.site, caller.user, caller.role)
    return TestClient(
        app or create_app(world.site),
        headers={"Authorization": f"Bearer {token}"},
        cookies={COOKIE: access.log_in(world.site, token)},
    )
