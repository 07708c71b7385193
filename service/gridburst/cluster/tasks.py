"""Array task lists in Grid Engine's notation, such as ``2,4-10:2``."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Self

TaskId = tuple[int, int]
"""A job's number and a task's, which is 0 outside an array."""


@dataclass(frozen=True, slots=True)
class Tasks:
    """Task numbers, kept as ranges so that a large array costs no more than a small one."""

    ranges: tuple[range, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        ranges = []
        for part in filter(None, text.split(",")):
            span, _, step = part.partition(":")
            first, _, last = span.partition("-")
            ranges.append(range(int(first), int(last or first) + 1, int(step or 1)))
        return cls(tuple(ranges))

    @classmethod
    def of(cls, numbers: Iterable[int]) -> Self:
        ranges: list[range] = []
        for number in sorted(numbers):
            last = ranges[-1] if ranges else None
            if last and (len(last) == 1 or number == last[-1] + last.step):
                ranges[-1] = range(last.start, number + 1, number - last[-1])
            else:
                ranges.append(range(number, number + 1))
        return cls(tuple(ranges))

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.ranges)

    def __len__(self) -> int:
        return sum(map(len, self.ranges))

    def __contains__(self, number: object) -> bool:
        return any(number in span for span in self.ranges)

    def __str__(self) -> str:
        return ",".join(
            str(span.start) if len(span) == 1 else f"{span.start}-{span[-1]}:{span.step}"
            for span in self.ranges
        )


SINGLE = Tasks.of([0])
"""A job that is not an array has the one task 0, as in the accounting file."""


def spell_out(numbers: Iterable[int]) -> str:
    """Format numbers for people: ``3, 9-20``."""
    pairs = enumerate(sorted(numbers))
    runs = ([n for _, n in run] for _, run in groupby(pairs, lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


@dataclass(frozen=True, slots=True)
class Result:
    """How one run of a task ended."""

    failure: str | None  # None is success, if the exit status is known
    exit_status: int | None = None
    host: str | None = None
    conclusive: bool = True  # False if Grid Engine may run the task again
    runtime: int = 0
