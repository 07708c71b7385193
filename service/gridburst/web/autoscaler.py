"""Nodes and their stories, an admin's levers, and the log of every decision."""

from fastapi import Response

from gridburst.api.context import Name, Offset
from gridburst.autoscaler import operations as autoscaler
from gridburst.jobs.search import jobs_on_node
from gridburst.store.paging import Window
from gridburst.web.filters import PAGE_SIZE
from gridburst.web.frame import Posted, TheVisit, go_to
from gridburst.web.routing import page_router

router = page_router()


@router.get("/nodes")
def node_list(visit: TheVisit, all: bool = False, offset: Offset = 0) -> Response:
    nodes = autoscaler.list_nodes(visit.site, visit.caller, all, Window(PAGE_SIZE, offset))
    return visit.page("nodes.html", nodes=nodes, all=all)


@router.get("/nodes/{name}")
def node_page(visit: TheVisit, name: Name, offset: Offset = 0) -> Response:
    site, caller = visit.site, visit.caller
    node = autoscaler.get_node(site, caller, name)
    return visit.page(
        "node.html",
        node=node,
        jobs=jobs_on_node(site.database, caller, node.id, Window(PAGE_SIZE, offset)),
        events=autoscaler.list_events(site, caller, node.id, Window(200)).items,
    )


@router.post("/nodes/{name}/drain")
def drain(visit: Posted, name: Name) -> Response:
    node = autoscaler.get_node(visit.site, visit.caller, name)
    visit.ask_first(f"Drain {node.host or node.id}? It takes no more jobs, for good.", "Drain it")
    autoscaler.drain(visit.site, visit.caller, node.id)
    return visit.done(f"/nodes/{node.id}", "It goes when its jobs have ended.")


@router.post("/drain")
def drain_all(visit: Posted) -> Response:
    visit.ask_first("Drain every node, and pause buying? Running jobs finish.", "Drain them")
    autoscaler.drain(visit.site, visit.caller, None)
    return visit.done("/", "Each node goes when its jobs have ended.")


@router.post("/pause")
def pause(visit: Posted) -> Response:
    autoscaler.pause(visit.site, visit.caller)
    return go_to("/")


@router.post("/resume")
def resume(visit: Posted) -> Response:
    autoscaler.resume(visit.site, visit.caller)
    return visit.done("/", "Buying has resumed.")


@router.post("/breakers/reset")
def reset_breakers(visit: Posted) -> Response:
    autoscaler.reset_breakers(visit.site, visit.caller)
    return visit.done("/", "One node may try again. More follow if it runs a job.")


@router.get("/log")
def log(visit: TheVisit, offset: Offset = 0) -> Response:
    events = autoscaler.list_events(visit.site, visit.caller, None, Window(PAGE_SIZE, offset))
    return visit.page("log.html", events=events)
