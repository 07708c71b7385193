from typing import Annotated

from fastapi import APIRouter, Body

from gridburst.api.context import Id, TheCaller, TheSite, TheWindow
from gridburst.control import access, views
from gridburst.store.tables import Role

router = APIRouter(prefix="/tokens", tags=["tokens"])


@router.get("")
def list_tokens(site: TheSite, caller: TheCaller, window: TheWindow) -> views.Page[views.Token]:
    return window.of_list(access.list_tokens(site, caller), views.Token.model_validate)


@router.post("", status_code=201)
def create_token(
    site: TheSite, caller: TheCaller, role: Annotated[Role, Body(embed=True)] = Role.MEMBER
) -> views.NewToken:
    """Another token for the caller's own user."""
    return access.create_own_token(site, caller, role)


@router.post("/{id}/revoke")
def revoke_token(site: TheSite, caller: TheCaller, id: Id) -> views.Token:
    return views.Token.model_validate(access.revoke_token(site, id, caller))
