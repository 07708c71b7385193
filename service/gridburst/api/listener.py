"""The listener that nodes talk to. Jobs can reach it too, so it serves nothing else."""

from functools import partial
from typing import Annotated

from fastapi import Body, FastAPI, Request, Response
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import ValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gridburst.api import problems
from gridburst.api.batching import Batcher
from gridburst.api.context import Bearer, Name
from gridburst.autoscaler import enrolment, heartbeats
from gridburst.autoscaler.campus import Mail
from gridburst.autoscaler.enrolment import Enrolment
from gridburst.autoscaler.heartbeats import Heartbeat, Sender
from gridburst.common.errors import Invalid, Unauthenticated
from gridburst.site import Site

MAX_BODY_BYTES = 32 * 1024


def create_listener(site: Site) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    problems.install(app)
    enrolments = Batcher(partial(enrolment.enrol, site))
    beats = Batcher(partial(heartbeats.hear, site))

    async def heartbeat(request: Request) -> Response:
        """A plain route, because FastAPI's injection would double what a heartbeat costs."""
        _, secret = get_authorization_scheme_param(request.headers.get("Authorization"))
        try:
            beat = Heartbeat.model_validate_json(await request.body())
        except ValidationError as error:
            raise Invalid(problems.describe(error.errors())) from error
        if not (reply := await beats.submit((Sender(request.path_params["node"], secret), beat))):
            raise Unauthenticated(heartbeats.UNKNOWN)
        return Response(reply.model_dump_json(), media_type="application/json")

    app.add_route("/nodes/{node}/heartbeat", heartbeat, ["POST"])

    @app.post("/nodes/{node}/enrol")
    async def enrol(
        request: Request,
        node: Name,
        token: Bearer,
        secret: Annotated[str, Body(embed=True, min_length=32)],
    ) -> dict[str, str]:
        address = request.client.host if request.client else ""
        if not await enrolments.submit(Enrolment(node, token, secret, address)):
            raise Unauthenticated("This enrolment token is wrong, used or out of date.")
        return {}

    @app.post("/nodes/{node}/mail")
    def mail(node: Name, secret: Bearer, letter: Mail) -> dict[str, str]:
        heartbeats.relay_mail(site, Sender(node, secret), letter)
        return {}

    return app
