"""What else the money could buy: other policies, other caps, and other limits on the wait."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from gridburst.common.settings import Settings
from gridburst.common.units import (
    HOUR,
    MICROS_PER_DOLLAR,
    MINUTE,
    Micros,
    Seconds,
    dollars,
    duration,
    micros,
)
from gridburst.sim.figures import Figures, money
from gridburst.sim.policies import POLICIES

MAX_WAITS: tuple[Seconds, ...] = (0, 15 * MINUTE, HOUR, 4 * HOUR)
CAP_PERCENTAGES = (25, 50, 75)  # of what the dearest budget period costs with no cap
NO_CAP: Micros = 10**9 * MICROS_PER_DOLLAR  # the most that the settings allow

_ROUND_TENTHS = (10, 15, 20, 25, 30, 40, 50, 60, 80)


class Variant(NamedTuple):
    policy: str
    cap: Micros
    max_wait: Seconds

    def applied_to(self, settings: Settings) -> Settings:
        budget = settings.budget.model_copy(update={"cap": Decimal(dollars(self.cap))})
        scaling = settings.scaling.model_copy(update={"max_wait": self.max_wait})
        return settings.model_copy(update={"budget": budget, "scaling": scaling})


class Result(NamedTuple):
    figures: Figures
    dearest_period: Micros


@dataclass(frozen=True, slots=True)
class Alternative:
    varies: Literal["policy", "cap", "max_wait"]
    variant: Variant
    figures: Figures

    @property
    def label(self) -> str:
        policy, cap, max_wait = self.variant
        if self.varies == "cap":
            return "no cap" if cap == NO_CAP else f"cap {money(cap).removesuffix('.00')}"
        return f"max_wait {duration(max_wait)}" if self.varies == "max_wait" else policy

    def as_json(self) -> dict[str, Any]:
        policy, cap, max_wait = self.variant
        settings = {"cap": None if cap == NO_CAP else dollars(cap), "max_wait": max_wait}
        head = {"varies": self.varies, "policy": policy, "settings": settings}
        return head | self.figures.as_json()


def as_configured(policy: str, settings: Settings) -> Variant:
    return Variant(policy, micros(settings.budget.cap), settings.scaling.max_wait)


def compare(settings: Settings, run: Callable[[Variant], Result]) -> list[Alternative]:
    """Each alternative differs from the configured `gridburst` in one thing only."""
    ours = as_configured("gridburst", settings)
    caps = {ours.cap, NO_CAP, *caps_to_try(run(ours._replace(cap=NO_CAP)).dearest_period)}
    policies = [ours._replace(policy=policy) for policy in POLICIES]
    capped = [ours._replace(cap=cap) for cap in sorted(caps)]
    patient = [ours._replace(max_wait=wait) for wait in sorted({ours.max_wait, *MAX_WAITS})]
    return [
        *(Alternative("policy", each, run(each).figures) for each in policies),
        *(Alternative("cap", each, run(each).figures) for each in capped),
        *(Alternative("max_wait", each, run(each).figures) for each in patient),
    ]


def caps_to_try(uncapped: Micros) -> set[Micros]:
    """Round figures near some shares of the uncapped spend, and the first that covers it all."""
    if not uncapped:
        return set()
    ladder = [tenths * 10**power for power in range(4, 14) for tenths in _ROUND_TENTHS]
    shares = [uncapped * percentage // 100 for percentage in CAP_PERCENTAGES]
    nearest = {min((abs(cap - share), cap) for cap in ladder)[1] for share in shares}
    return nearest | {next((cap for cap in ladder if cap >= uncapped), NO_CAP)}
