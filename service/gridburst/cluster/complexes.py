"""Grid Engine's resources, as complex(5) defines them, and whether a value meets a request."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

_BUILT_IN = re.compile(
    r"[hs]_(rt|cpu|fsize|data|stack|core|rss|vmem)|(mem|swap|virtual|m|load|np_load)_\w+|"
    r"arch|num_proc|cpu|slots"
)
_SUFFIXES = {"": 1} | {
    suffix: base ** (power + 1)
    for base, suffixes in ((1000, "kmgt"), (1024, "KMGT"))
    for power, suffix in enumerate(suffixes)
}
_ROUNDING = 1e-9
_WORDS = {"true": 1.0, "false": 0.0, "infinity": math.inf}
_RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True, slots=True)
class Complex:
    relation: str = "<="  # request RELATION value; or EXCL, for a whole host
    consumed_per: Literal["slot", "job", "host"] | None = None
    default: str | None = None  # what a job that does not ask consumes
    forced: bool = False  # a host that has it takes only the jobs that ask for it
    shortcut: str = field(default="", compare=False)

    def met_by(self, request: str, value: str) -> bool:
        wanted, offered = amount(request), amount(value)
        if wanted is not None and offered is not None:
            return _RELATIONS.get(self.relation, operator.le)(wanted, offered)
        return matches(value, request) != (self.relation == "!=")


def is_built_in(name: str) -> bool:
    """Whether every host has this resource, even a future node whose value is unknown."""
    return bool(_BUILT_IN.fullmatch(name))


@lru_cache(maxsize=4096)
def amount(text: str) -> float | None:
    """Read a number, a size such as ``1.5G``, a time such as ``1::30``, or a Boolean."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if size := re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+))([kmgtKMGT]?)", text):
        return float(size[1]) * float(_SUFFIXES[size[2]])
    if re.fullmatch(r"(\d+\.?\d*)?(:(\d+\.?\d*)?)+", text):
        parts = reversed(text.split(":")[:3])
        return float(sum(float(part or 0) * 60**power for power, part in enumerate(parts)))
    return None


def seconds(text: str) -> int | None:
    """Read a time limit. Return None for zero, INFINITY and whatever is not a time."""
    value = amount(text)
    return math.ceil(value) if value is not None and 0 < value < math.inf else None


def how_many_fit(each: float, capacity: float, at_most: int) -> int:
    """Divide and round down, allowing for floating point: tenths of 35 are 350, not 349."""
    room = capacity * (1 + _ROUNDING)
    return at_most if each * at_most <= room or each <= 0 else max(int(room / each), 0)


def matches(value: str, expression: str) -> bool:
    """Match wildcards joined by ``|``, ``&`` and ``!``. One with brackets always matches."""
    return "(" in expression or any(
        all(
            fnmatchcase(value, term.strip().removeprefix("!")) != term.strip().startswith("!")
            for term in alternative.split("&")
        )
        for alternative in expression.split("|")
    )
