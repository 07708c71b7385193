"""Write notices down. `notify.sender` sends them."""

import uuid
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy.orm import Session

from gridburst.common.settings import Notify, Settings
from gridburst.common.units import Moment
from gridburst.store.tables import NoticeRow


class Notice(NamedTuple):
    event: str
    title: str
    text: str
    page: str  # its path in the dashboard
    users: Iterable[str] = ()
    to_admins: bool = False


def post(session: Session, settings: Settings, notice: Notice, now: Moment) -> None:
    for to in recipients(settings.notify, notice):
        session.add(
            NoticeRow(
                id=uuid.uuid4().hex,
                at=now,
                to=to,
                event=notice.event,
                title=notice.title,
                text=notice.text,
                link=settings.service.link + notice.page,
                due_at=now,
            )
        )


def recipients(notify: Notify, notice: Notice) -> list[str | None]:
    """Return a notice's e-mail addresses, and None for the webhook."""
    mailboxes = {
        notify.addresses.get(user) or f"{user}@{notify.domain}"
        for user in notice.users
        if notify.domain or user in notify.addresses
    }
    mailboxes |= set(notify.admins if notice.to_admins else ())
    return [*(sorted(mailboxes) if notify.smtp else ()), *([None] if notify.webhook else ())]
