"""What routes ask to be handed."""

from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from sqlalchemy import select

from gridburst.auth import munge, unix
from gridburst.auth.tokens import Caller, authenticate
from gridburst.cluster.configuration import host_name
from gridburst.common.errors import Unauthenticated
from gridburst.site import Site
from gridburst.store.database import LIVE
from gridburst.store.paging import Window
from gridburst.store.tables import NodeRow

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


def _caller(request: Request, site: TheSite, token: Bearer) -> Caller:
    """Know the caller by a token, a MUNGE credential or the local socket, in that order."""
    auth, uid = site.settings.auth, request.scope.get("state", {}).get("peer_uid")
    scheme, credential = get_authorization_scheme_param(request.headers.get("Authorization"))
    if scheme.lower() == munge.SCHEME.lower():
        _check_munge_is_believed(request, site)
        return unix.by_uid(auth, munge.decode(credential, request.method, request.scope["path"]))
    if uid is not None and not scheme:
        return unix.by_uid(auth, uid)
    return authenticate(site.database, token)


def _check_munge_is_believed(request: Request, site: Site) -> None:
    """A site's own image may hold the MUNGE key, and whoever is root on a node could use it."""
    if not site.settings.auth.munge:
        raise Unauthenticated("This site does not accept MUNGE. Set GRIDBURST_TOKEN.")
    host = host_name(request.client.host if request.client else "")
    with site.database.read() as session:
        if session.scalar(select(NodeRow.id).where(LIVE, NodeRow.host == host)):
            raise Unauthenticated("MUNGE is not accepted from a cloud node.")


async def _window(limit: Annotated[int, Query(ge=1, le=1000)] = 100, offset: Offset = 0) -> Window:
    return Window(limit, offset)


TheCaller = Annotated[Caller, Depends(_caller)]
TheWindow = Annotated[Window, Depends(_window)]
