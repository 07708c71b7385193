from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gridburst import optional
from gridburst.api import auth, autoscaler, budget, jobs, monitoring, problems
from gridburst.site import Site

MAX_BODY_BYTES = 8 * 1024 * 1024
"""Room for the largest script, even if JSON escapes every character of it."""


def create_api(site: Site) -> FastAPI:
    app = FastAPIOffline(title="Gridburst", version=version("gridburst"), redoc_url=None)
    app.state.site = site
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    problems.install(app)
    for routes in (jobs, budget, autoscaler, auth, *optional.modules("gridburst.api.{}")):
        app.include_router(routes.router, prefix="/api/v1", responses=problems.RESPONSES)
    app.include_router(monitoring.router)
    return app
