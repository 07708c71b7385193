from fastapi import FastAPI

from gridburst.web import (
    assets,
    jobs,
    login,
    market,
    money,
    nodes,
    overview,
    plans,
    tokens,
    workloads,
)


def add_dashboard(app: FastAPI) -> None:
    app.state.login_attempts = login.Attempts()
    for pages in (assets, login, overview, jobs, plans, money, market, nodes, tokens, workloads):
        app.include_router(pages.router, include_in_schema=False)
