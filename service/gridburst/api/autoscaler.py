from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from gridburst.api.context import NO_NUL, Name, TheCaller, TheSite, TheWindow
from gridburst.autoscaler import operations as autoscaler
from gridburst.autoscaler import reloading
from gridburst.jobs.operations import Job
from gridburst.jobs.search import jobs_on_node
from gridburst.store.paging import Page

router = APIRouter(tags=["operations"])


@router.get("/status")
def get_status(site: TheSite, caller: TheCaller) -> autoscaler.Status:
    return autoscaler.status(site, caller)


@router.get("/nodes")
def list_nodes(
    site: TheSite, caller: TheCaller, window: TheWindow, all: bool = False
) -> Page[autoscaler.Node]:
    """Live nodes, newest first; with `all`, ended ones too."""
    return autoscaler.list_nodes(site, caller, all, window)


@router.get("/nodes/{node}")
def get_node(site: TheSite, caller: TheCaller, node: Name) -> autoscaler.Node:
    return autoscaler.get_node(site, caller, node)


@router.get("/nodes/{node}/jobs")
def list_jobs_on_node(site: TheSite, caller: TheCaller, node: Name, window: TheWindow) -> Page[Job]:
    """The caller's jobs that run on it, or have paid for a part of it."""
    return jobs_on_node(site.database, caller, autoscaler.get_node(site, caller, node).id, window)


@router.get("/nodes/{node}/console", response_class=PlainTextResponse)
def read_console(site: TheSite, caller: TheCaller, node: Name) -> str:
    return autoscaler.console(site, caller, node)


@router.get("/events")
def list_events(
    site: TheSite,
    caller: TheCaller,
    window: TheWindow,
    subject: Annotated[str | None, Query(max_length=100, pattern=NO_NUL, examples=["j7"])] = None,
) -> Page[autoscaler.Event]:
    return autoscaler.list_events(site, caller, subject, window)


@router.post("/pause")
def pause(site: TheSite, caller: TheCaller) -> autoscaler.Status:
    autoscaler.pause(site, caller)
    return autoscaler.status(site, caller)


@router.post("/resume")
def resume(site: TheSite, caller: TheCaller) -> autoscaler.Status:
    autoscaler.resume(site, caller)
    return autoscaler.status(site, caller)


@router.post("/reload")
def reload(site: TheSite, caller: TheCaller) -> reloading.Reloaded:
    """Read the settings file again. A bad file changes nothing."""
    caller.require_admin("reload the settings")
    return reloading.reload(site, caller.user)


@router.post("/drain")
def drain_all(site: TheSite, caller: TheCaller) -> autoscaler.Status:
    autoscaler.drain(site, caller, None)
    return autoscaler.status(site, caller)


@router.post("/nodes/{node}/drain")
def drain_node(site: TheSite, caller: TheCaller, node: Name) -> autoscaler.Status:
    autoscaler.drain(site, caller, node)
    return autoscaler.status(site, caller)
