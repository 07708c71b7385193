"""Take up a changed settings file while the service runs."""

from collections.abc import Iterator

from pydantic import Field

from gridburst.cloud.instance_types import with_described_pools
from gridburst.common.errors import Conflict, Invalid, Unavailable
from gridburst.common.fields import Section
from gridburst.common.settings import Settings
from gridburst.config import load_settings
from gridburst.site import Site, check_settings
from gridburst.store import events
from gridburst.store.paging import View

NEEDS_RESTART = ("service.", "grid.", "market.", "cloud.cluster", "cloud.region")
"""What the running service has opened or bound itself to."""


class Reloaded(View):
    changed: list[str] = Field(description="the settings that differ", examples=[["budget.cap"]])


def reload(site: Site, by: str) -> Reloaded:
    """Take up all of the file between two ticks, or raise and take up none of it."""
    if not site.settings_file:
        raise Conflict("The service was not started from a settings file.")
    try:
        settings = with_described_pools(load_settings(site.settings_file))
        if not settings.scaling.shadow:
            check_settings(settings)
        changed = list(_differences(site.settings, settings))
        if fixed := [name for name in changed if name.startswith(NEEDS_RESTART)]:
            raise Invalid(f"A change to {fixed[0]} needs a restart.")
    except (Invalid, Unavailable) as error:
        refusal = f"The settings were not reloaded, and nothing has changed. {error}"
        with site.database.write() as session:
            events.note(session, "site", refusal, site.clock.now(), warning=True)
        raise Invalid(refusal) from error
    with site.database.lock("tick", wait=True), site.database.write() as session:
        what = ", ".join(changed) or "no change"
        events.note(session, "site", f"{by} reloaded the settings: {what}", site.clock.now())
        site.configure(settings)
    site.request_tick()
    return Reloaded(changed=changed)


def _differences(old: Settings, new: Settings) -> Iterator[str]:
    for name, section in new:
        if isinstance(section, Section) and (before := dict(getattr(old, name) or ())):
            yield from (f"{name}.{key}" for key, value in section if value != before[key])
        elif section != getattr(old, name):
            yield name
