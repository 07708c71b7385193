from typing import Annotated

from fastapi import Form, Response

from gridburst.api.context import Id
from gridburst.auth import tokens
from gridburst.auth.tokens import NewToken, Token
from gridburst.store.tables import Role
from gridburst.web.frame import Posted, TheVisit, Visit, go_to, page_router

router = page_router()


@router.get("/tokens")
def token_list(visit: TheVisit) -> Response:
    return _page(visit, None)


@router.post("/tokens")
def create(visit: Posted, role: Annotated[Role, Form()] = Role.MEMBER) -> Response:
    return _page(
        visit, tokens.create_own_token(visit.site.database, visit.site.clock, visit.caller, role)
    )


@router.post("/tokens/{id}/revoke")
def revoke(visit: Posted, id: Id) -> Response:
    tokens.revoke_token(visit.site.database, visit.site.clock, id, visit.caller)
    return go_to("/tokens")


def _page(visit: Visit, new: NewToken | None) -> Response:
    own = map(Token.model_validate, tokens.list_tokens(visit.site.database, visit.caller))
    return visit.page("tokens.html", tokens=list(own), new=new)
