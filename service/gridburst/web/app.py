from fastapi import FastAPI

from gridburst import optional
from gridburst.web import assets, auth, autoscaler, budget, jobs, login, overview


def add_dashboard(app: FastAPI) -> None:
    """An optional capability's `page_values`, if it has one, adds its part to other pages."""
    extras = optional.modules("gridburst.web.{}")
    app.state.login_attempts = login.Attempts()
    app.state.page_values = [each.page_values for each in extras if hasattr(each, "page_values")]
    for pages in (assets, login, overview, jobs, budget, autoscaler, auth, *extras):
        app.include_router(pages.router, include_in_schema=False)
