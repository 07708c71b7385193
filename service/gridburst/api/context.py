"""What routes ask to be handed."""

from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from gridburst.auth.tokens import Caller, authenticate
from gridburst.site import Site
from gridburst.store.paging import Window

LARGEST_NUMBER = 2**53
NO_NUL = r"^[^\x00]*$"

Id = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
Name = Annotated[str, Path(max_length=100, pattern=NO_NUL)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_NUMBER)]
IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=255)]


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _bearer(
    header: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> str:
    return header.credentials if header else ""


TheSite = Annotated[Site, Depends(_site)]
Bearer = Annotated[str, Depends(_bearer)]


def _caller(site: TheSite, token: Bearer) -> Caller:
    return authenticate(site.database, token)


async def _window(limit: Annotated[int, Query(ge=1, le=1000)] = 100, offset: Offset = 0) -> Window:
    return Window(limit, offset)


TheCaller = Annotated[Caller, Depends(_caller)]
TheWindow = Annotated[Window, Depends(_window)]
