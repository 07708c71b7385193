"""Nodes, each one's story, and the log of every decision."""

from fastapi import Response

from gridburst.api.context import Name, Offset
from gridburst.autoscaler import operations as autoscaler
from gridburst.store.paging import Window
from gridburst.web.frame import PAGE_SIZE, Posted, TheVisit, go_to, page_router

router = page_router()


@router.get("/nodes")
def node_list(visit: TheVisit, all: bool = False, offset: Offset = 0) -> Response:
    nodes = autoscaler.list_nodes(visit.site, all, Window(PAGE_SIZE, offset))
    return visit.page("nodes.html", nodes=nodes, all=all, offset=offset)


@router.get("/nodes/{name}")
def node_page(visit: TheVisit, name: Name) -> Response:
    node = autoscaler.get_node(visit.site, name)
    events = autoscaler.list_events(visit.site, visit.caller, node.id, Window(200)).items
    return visit.page("node.html", node=node, events=events)


@router.post("/nodes/{name}/drain")
def drain(visit: Posted, name: Name) -> Response:
    node = autoscaler.get_node(visit.site, name)
    autoscaler.drain(visit.site, visit.caller, node.id)
    return go_to(f"/nodes/{node.id}")


@router.get("/log")
def log(visit: TheVisit, offset: Offset = 0) -> Response:
    events = autoscaler.list_events(visit.site, visit.caller, None, Window(2 * PAGE_SIZE, offset))
    return visit.page("log.html", events=events, offset=offset)
