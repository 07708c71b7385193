"""The listener that nodes talk to. Jobs can reach it too, so it serves nothing else."""

from typing import Annotated

from fastapi import Body, FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gridburst.api import problems
from gridburst.api.context import Bearer, Name
from gridburst.autoscaler import enrolment
from gridburst.autoscaler.campus import Mail
from gridburst.site import Site

MAX_BODY_BYTES = 32 * 1024


def create_listener(site: Site) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    problems.install(app)

    @app.post("/nodes/{node}/enrol")
    def enrol(
        node: Name, token: Bearer, secret: Annotated[str, Body(embed=True, min_length=32)]
    ) -> dict[str, str]:
        enrolment.enrol(site.database, node, token, secret)
        return {}

    @app.post("/nodes/{node}/heartbeat")
    def heartbeat(
        node: Name, secret: Bearer, beat: enrolment.Heartbeat
    ) -> enrolment.HeartbeatReply:
        return enrolment.hear(site, node, secret, beat)

    @app.post("/nodes/{node}/mail")
    def mail(node: Name, secret: Bearer, letter: Mail) -> dict[str, str]:
        enrolment.relay_mail(site, node, secret, letter)
        return {}

    return app
