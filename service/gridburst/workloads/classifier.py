"""Label posts with the model that is in service. No post is logged, or quoted in an error."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from gridburst.auth.tokens import Caller
from gridburst.common.errors import Conflict, Invalid
from gridburst.common.settings import Settings
from gridburst.common.units import counted
from gridburst.notify import outbox
from gridburst.site import Site
from gridburst_agents.errors import WorkloadError

if TYPE_CHECKING:
    from gridburst_agents.survey.model import Model

QUOTED_CHARACTERS = 500


class Classification(BaseModel):
    """Each list has an item for each post."""

    version: int = Field(description="of the model, in its registry")
    threshold: float
    labels: list[str]
    scores: list[float] = Field(description="of each label, from 0 to 1")
    flags: list[list[str]] = Field(description="any of `model`, `email` and `phone`")


def classify(
    settings: Settings, posts: Sequence[str], flag: Sequence[str], threshold: float
) -> Classification:
    version, model = _in_service(settings)
    from gridburst_agents.survey import classification

    try:
        judged = classification.classify(model, posts, flag, threshold)
    except WorkloadError as error:
        raise Invalid(str(error)) from None
    except Exception as error:  # its message, which would reach the log, may quote a post
        kind = type(error).__name__
        raise Conflict(f"Version {version} failed with {kind}. Promote another model.") from None
    labels, scores, flags = map(list, zip(*judged, strict=True))
    return Classification(
        version=version, threshold=threshold, labels=labels, scores=scores, flags=flags
    )


def report_flagged(site: Site, caller: Caller, posts: Sequence[str], found: Classification) -> None:
    """Send one notice of all the flagged posts, to the webhook and to the caller."""
    lines = [
        f"Post {number}, {label} ({', '.join(flags)}): {_quoted(post)}"
        for number, (post, label, flags) in enumerate(
            zip(posts, found.labels, found.flags, strict=True), 1
        )
        if flags
    ]
    title = f"{counted(len(lines), 'post')} flagged"
    notice = outbox.Notice("posts.flagged", title, "\n".join(lines), "/", [caller.user])
    if not outbox.recipients(site.settings.notify, notice):
        raise Conflict(
            f"There is no webhook, and no e-mail for {caller.user}. "
            "Leave notify out, or ask an admin to set [notify]."
        )
    if lines:
        with site.database.write() as session:
            outbox.post(session, site.settings, notice, site.clock.now())


def _in_service(settings: Settings) -> tuple[int, "Model"]:
    if not (folder := settings.classifier.registry):
        raise Conflict("The service has no models. Ask an admin to set classifier.registry.")
    try:
        from gridburst_agents.survey.registry import Registry
    except ImportError:
        raise Conflict(
            "The service needs an extra. In Gridburst's checkout: pip install '.[survey]'"
        ) from None
    registry = Registry(folder.expanduser())
    try:
        if not (current := registry.index().current):
            raise Conflict(f"No model is in service in {folder}. Use `gridburst survey promote`.")
        path = registry.path(current)
        return current.version, _load(path, path.stat().st_mtime_ns)
    except WorkloadError as error:
        raise Conflict(str(error)) from None
    except OSError as error:
        raise Conflict(f"The service cannot read {error.filename}: {error.strerror}.") from None


@lru_cache(maxsize=1)
def _load(path: Path, _written_at: int) -> "Model":
    from gridburst_agents.survey.model import Model

    return Model.load(path)


def _quoted(post: str) -> str:
    """Put a post on one line, so that it cannot pass for another."""
    shown = "".join(each if each.isprintable() else " " for each in post[:QUOTED_CHARACTERS])
    return shown + "…" * (len(post) > QUOTED_CHARACTERS)
