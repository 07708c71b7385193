"""Send the outbox, on a thread of its own so that a slow mail server never holds up a tick.

A notice goes at least once. Its id, in the Message-ID and the webhook-id, shows up a repeat.
"""

import base64
import hmac
import json
import logging
import smtplib
import ssl
import threading
from collections.abc import Callable
from email.message import EmailMessage
from email.utils import format_datetime

import httpx
from sqlalchemy import delete, select

from gridburst.clock import Clock
from gridburst.common.errors import GridburstError
from gridburst.common.settings import Notify, Settings
from gridburst.common.units import DAY, HOUR, Moment, Seconds, utc
from gridburst.store import events
from gridburst.store.database import Database
from gridburst.store.tables import NoticeRow

TIMEOUT_SECONDS = 10
POLL_SECONDS = 2
FIRST_RETRY: Seconds = 30
GIVE_UP_AFTER: Seconds = DAY

log = logging.getLogger(__name__)


def run(
    database: Database, clock: Clock, settings: Callable[[], Settings], stopping: threading.Event
) -> None:
    while not stopping.wait(POLL_SECONDS):
        try:
            while deliver_one(database, clock, settings()) and not stopping.is_set():
                pass
        except GridburstError as error:
            log.error("The outbox cannot be sent. %s", error)
        except Exception:
            log.exception("The outbox cannot be sent.")


def deliver_one(database: Database, clock: Clock, settings: Settings) -> bool:
    """Send the notice that is due first. Return False if none is due."""
    if not (notice := _claim(database, clock)):
        return False
    notify, now, failure = settings.notify, clock.now(), None
    try:
        if notice.to:
            _mail(notify, notice)
        else:
            _call(notify, notice, now)
    except (OSError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
        failure = f"A notice for {notice.to or 'the webhook'} was not delivered: {error}."
    gives_up = now - notice.at >= GIVE_UP_AFTER
    with database.write() as session:
        if gives_up or not failure:
            session.execute(delete(NoticeRow).filter_by(id=notice.id))
        if failure and (gives_up or notice.attempts == 1):
            next_step = "It has been dropped." if gives_up else "It is tried again for a day."
            events.note(session, "site", f"{failure} {next_step}", now, warning=True)
    return True


def _claim(database: Database, clock: Clock) -> NoticeRow | None:
    """Take a due notice and schedule its retry, so that no crash loses it or repeats it soon."""
    now = clock.now()
    due = select(NoticeRow).where(NoticeRow.due_at <= now).order_by(NoticeRow.due_at).limit(1)
    with database.read() as session:
        if not session.scalar(due):
            return None
    with database.write() as session:
        if notice := session.scalar(due):
            notice.due_at = now + min(FIRST_RETRY * 2**notice.attempts, HOUR)
            notice.attempts += 1
        return notice


def _mail(notify: Notify, notice: NoticeRow) -> None:
    message = EmailMessage()
    message["From"], message["To"] = notify.sender, notice.to
    message["Subject"] = "[Gridburst] " + " ".join(notice.title.split())
    message["Date"] = format_datetime(utc(notice.at))
    message["Message-ID"] = f"<{notice.id}@{notify.sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(f"{notice.text}\n\n{notice.link}\n")
    host, _, port = (notify.smtp or "").rpartition(":")
    tls = ssl.create_default_context()
    with (
        smtplib.SMTP_SSL(host, int(port), timeout=TIMEOUT_SECONDS, context=tls)
        if notify.smtp_tls == "implicit"
        else smtplib.SMTP(host, int(port), timeout=TIMEOUT_SECONDS)
    ) as server:
        if notify.smtp_tls == "starttls":
            server.starttls(context=tls)
        if notify.smtp_user:
            server.login(notify.smtp_user, notify.smtp_password.get_secret_value())
        server.send_message(message)


def _call(notify: Notify, notice: NoticeRow, now: Moment) -> None:
    fields = {"title": notice.title, "text": notice.text, "link": notice.link}
    body = json.dumps({"type": notice.event, "timestamp": utc(notice.at).isoformat(), **fields})
    secret = notify.webhook_secret.get_secret_value().encode()
    signature = hmac.digest(secret, f"{notice.id}.{now}.{body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": notice.id,
        "webhook-timestamp": str(now),
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    url = notify.webhook or ""
    with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
        # httpx's own message would put the URL, often a secret, in the log.
        if not reply.is_success:
            raise ValueError(f"it answered {reply.status_code}")
