from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, Request
from pydantic import Field

from gridburst.api.context import Id, TheCaller, TheSite, TheWindow
from gridburst.auth import logins, tokens
from gridburst.auth.tokens import NewToken, Token
from gridburst.common.units import utc
from gridburst.store.paging import Page, View
from gridburst.store.tables import Role

router = APIRouter(tags=["tokens"])


class Link(View):
    link: str = Field(description="opens the dashboard, once")
    user: str
    expires_at: datetime


@router.post("/logins", status_code=201)
def create_link(request: Request, site: TheSite, caller: TheCaller) -> Link:
    """A link that logs a browser in as the caller."""
    secret, end = logins.create_link(site.database, site.clock, caller), logins.LINK_SECONDS
    dashboard = (site.settings.service.url or str(request.base_url)).rstrip("/")
    link = f"{dashboard}/login?link={secret}"
    return Link(link=link, user=caller.user, expires_at=utc(site.clock.now() + end))


@router.get("/tokens")
def list_tokens(site: TheSite, caller: TheCaller, window: TheWindow) -> Page[Token]:
    return window.of_list(tokens.list_tokens(site.database, caller), Token.model_validate)


@router.post("/tokens", status_code=201)
def create_token(
    site: TheSite, caller: TheCaller, role: Annotated[Role, Body(embed=True)] = Role.MEMBER
) -> NewToken:
    """Another token for the caller's own user."""
    return tokens.create_own_token(site.database, site.clock, caller, role)


@router.post("/tokens/{id}/revoke")
def revoke_token(site: TheSite, caller: TheCaller, id: Id) -> Token:
    return Token.model_validate(tokens.revoke_token(site.database, site.clock, id, caller))
