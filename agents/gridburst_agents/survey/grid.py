"""The parameters to try, and their division into tasks."""

import math
import re
import tomllib
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import read_text

MAX_FITS = 20_000

Weighting = Literal["tf-idf", "naive-bayes"]
Classifier = Literal["svm", "logistic"]
ClassWeight = Literal["balanced", "none"]


class Candidate(NamedTuple):
    """One value of each parameter."""

    features: str
    weighting: Weighting
    classifier: Classifier
    c: float
    class_weight: ClassWeight


class Task(NamedTuple):
    """Every candidate with these features, trained on this share of the data."""

    number: int
    percent: int
    features: str


def _checked_features(features: str) -> str:
    blocks = features.split("+")
    found = [re.fullmatch(r"(?:word|char)([1-6])-([1-6])", block) for block in blocks]
    if len(set(blocks)) < len(blocks) or not all(each and each[1] <= each[2] for each in found):
        raise ValueError("write n-grams of 1 to 6 as word1-2, char1-4 or word1-2+char1-4")
    return features


class Grid(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    features: tuple[Annotated[str, AfterValidator(_checked_features)], ...] = (
        "word1-2+char1-4",
        "char1-4",
        "word1-2",
    )
    weighting: tuple[Weighting, ...] = ("naive-bayes", "tf-idf")
    classifier: tuple[Classifier, ...] = ("svm",)
    c: tuple[Annotated[float, Field(ge=1e-6, le=1e6, strict=True)], ...] = (0.05, 0.2, 0.8)
    class_weight: tuple[ClassWeight, ...] = ("balanced", "none")
    percent: tuple[Annotated[int, Field(ge=1, le=100, strict=True)], ...] = (*range(10, 101, 10),)

    @field_validator("*", mode="before")
    @classmethod
    def _listed(cls, values: Any) -> Any:
        return values if isinstance(values, list | tuple) else [values]

    @field_validator("*")
    @classmethod
    def _distinct(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if not values:
            raise ValueError("give at least one value")
        return tuple(dict.fromkeys(values))

    @field_validator("percent")
    @classmethod
    def _up_to_all(cls, percent: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted({*percent, 100}))

    def candidates(self) -> list[Candidate]:
        values = (getattr(self, parameter) for parameter in Candidate._fields)
        return [Candidate(*each) for each in product(*values)]

    def tasks(self) -> list[Task]:
        """Return the tasks, longest first, so that no long one runs alone at the end."""
        pairs = product(reversed(self.percent), self.features)
        return [Task(number, *pair) for number, pair in enumerate(pairs, 1)]

    def fits(self) -> int:
        return math.prod(len(values) for _, values in self)


def read_grid(path: Path) -> Grid:
    return parse_grid(read_text(path), str(path))


def parse_grid(text: str, name: str) -> Grid:
    try:
        grid = Grid.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise WorkloadError(f"{name} is not TOML: {error}. Write lines like c = [1, 4].") from error
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = f"there is no such key. Choose among {', '.join(Grid.model_fields)}"
        raise WorkloadError(f"{name}, {first['loc'][0]!r}: {problem}.") from error
    if grid.fits() > MAX_FITS:
        raise WorkloadError(
            f"{name} asks for {grid.fits():,} fits; the limit is {MAX_FITS:,}. Try fewer values."
        )
    return grid
