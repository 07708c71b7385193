from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from gridburst.api import jobs, money, monitoring, operations, problems
from gridburst.control.site import Site

MAX_BODY_BYTES = 8 * 1024 * 1024
"""Room for the largest script, even if JSON escapes every character of it."""


def create_api(site: Site) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from a CDN.
    app = FastAPI(title="Gridburst", version=version("gridburst"), docs_url=None, redoc_url=None)
    app.state.site = site
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    problems.install(app)
    for router in (jobs.router, money.router, operations.router):
        app.include_router(router, prefix="/api/v1")
    app.include_router(monitoring.router)
    return app
