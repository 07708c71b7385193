from fastapi import FastAPI

from gridburst.web import (
    assets,
    auth,
    autoscaler,
    budget,
    jobs,
    login,
    market,
    overview,
    plans,
    workloads,
)


def add_dashboard(app: FastAPI) -> None:
    app.state.login_attempts = login.Attempts()
    for pages in (
        assets,
        login,
        overview,
        jobs,
        plans,
        budget,
        market,
        autoscaler,
        auth,
        workloads,
    ):
        app.include_router(pages.router, include_in_schema=False)
