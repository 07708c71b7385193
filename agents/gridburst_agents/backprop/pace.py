"""Forecast a run's end from the steps that it has taken."""

from dataclasses import dataclass

FIRST_REPORT_SECONDS = 2
REPORT_SECONDS = 10


@dataclass(frozen=True)
class Progress:
    job: int
    seconds_left: float


class Pace:
    """Timing starts as the first step ends, because that one also waits for ranks to start."""

    def __init__(self, steps_left: int) -> None:
        self._steps_left, self._steps_timed = steps_left, 0
        self._began: float | None = None
        self._report_due = 0.0

    def step_ended(self, now: float) -> float | None:
        """Count a step. If a report is due, return the seconds that the other steps will take."""
        self._steps_left -= 1
        if self._began is None:
            self._began, self._report_due = now, now + FIRST_REPORT_SECONDS
            return None
        self._steps_timed += 1
        if now < self._report_due:
            return None
        self._report_due = now + REPORT_SECONDS
        return self._steps_left * (now - self._began) / self._steps_timed
