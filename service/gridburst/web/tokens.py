from typing import Annotated

from fastapi import Form, Response

from gridburst.api.context import Id
from gridburst.control import access, views
from gridburst.store.tables import Role
from gridburst.web.frame import Posted, TheVisit, Visit, go_to, page_router

router = page_router()


@router.get("/tokens")
def token_list(visit: TheVisit) -> Response:
    return _page(visit, None)


@router.post("/tokens")
def create(visit: Posted, role: Annotated[Role, Form()] = Role.MEMBER) -> Response:
    return _page(visit, access.create_own_token(visit.site, visit.caller, role))


@router.post("/tokens/{id}/revoke")
def revoke(visit: Posted, id: Id) -> Response:
    access.revoke_token(visit.site, id, visit.caller)
    return go_to("/tokens")


def _page(visit: Visit, new: views.NewToken | None) -> Response:
    tokens = map(views.Token.model_validate, access.list_tokens(visit.site, visit.caller))
    return visit.page("tokens.html", tokens=list(tokens), new=new)
