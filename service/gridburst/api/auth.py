from typing import Annotated

from fastapi import APIRouter, Body

from gridburst.api.context import Id, TheCaller, TheSite, TheWindow
from gridburst.auth import tokens
from gridburst.auth.tokens import NewToken, Token
from gridburst.store.paging import Page
from gridburst.store.tables import Role

router = APIRouter(prefix="/tokens", tags=["tokens"])


@router.get("")
def list_tokens(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[Token]:
    return window.of_list(tokens.list_tokens(site.database, caller), Token.model_validate)


@router.post("", status_code=201)
def create_token(
    site: TheSite, caller: TheCaller, role: Annotated[Role, Body(embed=True)] = Role.MEMBER
) -> NewToken:
    """Another token for the caller's own user."""
    return tokens.create_own_token(site.database, site.clock, caller, role)


@router.post("/{id}/revoke")
def revoke_token(site: TheSite, caller: TheCaller, id: Id) -> Token:
    return Token.model_validate(tokens.revoke_token(site.database, site.clock, id, caller))
