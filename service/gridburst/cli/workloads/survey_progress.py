"""How far a survey has got, and when it may end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gridburst.common.units import HOUR, time_of_day

if TYPE_CHECKING:
    from gridburst_agents.survey.folder import Survey


@contextmanager
def progress_bar(survey: "Survey") -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=HOUR
    ) as bar:
        task = bar.add_task("Surveying", total=1000, completed=survey.permille_done())
        yield lambda: bar.update(task, completed=survey.permille_done())


class Pace:
    """Words for a job's own bar. It is timed from the first new result, not from the queue."""

    def __init__(self, survey: "Survey") -> None:
        self._survey, self._before = survey, survey.permille_done()
        self._first: tuple[float, int] | None = None

    def describe(self) -> str | None:
        now, done = time.time(), self._survey.permille_done()
        if done == self._before:
            return None
        since, first = self._first = self._first or (now, done)
        if not first < done < 1000:
            return f"{done // 10}% of the fitting"
        end = now + (1000 - done) * (now - since) / (done - first)
        return f"{done // 10}% of the fitting, which ends about {time_of_day(end, now)}"
