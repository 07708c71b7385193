"""A folder of numbered models, one of which is in service."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError, model_validator

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.files import locked, make_folder, write_atomically
from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.model import Card, Model
from gridburst_agents.survey.scores import macro_f1


class Version(Card):
    version: int
    added_at: datetime


class Index(BaseModel):
    versions: list[Version] = []
    promotions: list[int] = []
    """Version numbers. The last is in service, and a rollback returns to the one before."""

    @property
    def current(self) -> Version | None:
        return self.versions[self.promotions[-1] - 1] if self.promotions else None

    @model_validator(mode="after")
    def _promotes_its_own(self) -> Self:
        if not all(1 <= number <= len(self.versions) for number in self.promotions):
            raise ValueError("a promotion is of no version")
        return self


class Registry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index = folder / "registry.json"

    def index(self) -> Index:
        try:
            return Index.model_validate_json(self._index.read_bytes())
        except FileNotFoundError:
            return Index()
        except ValidationError as error:
            raise WorkloadError(f"{self._index} is damaged. Restore it from a backup.") from error

    def model(self) -> Model:
        """Load the model in service."""
        if current := self.index().current:
            return Model.load(self.path(current))
        raise WorkloadError(
            f"No model is in service in {self.folder}. "
            "Name a model.skops, or use `gridburst survey promote`."
        )

    def path(self, version: Version) -> Path:
        return self.folder / f"v{version.version}.skops"

    def promote(self, survey: Survey, force: bool = False) -> Version:
        """Put a survey's model in service, if it is shown to be no worse than the current one."""
        if not survey.model.exists():
            raise WorkloadError(f"The survey in {survey.folder} is not finished. Run it again.")
        model = Model.load(survey.model)
        make_folder(self.folder)
        with self._changing() as index:
            known = [v for v in index.versions if Card(**dict(v)) == model.card]
            if known and known[0] == index.current:
                return known[0]
            if index.current and not force:
                _check_no_worse(survey, model, self.model(), index.current.version)
            version = known[0] if known else self._add(index, survey, model.card)
            index.promotions.append(version.version)
            return version

    def roll_back(self) -> Version:
        if self._index.exists():
            with self._changing() as index:
                if len(index.promotions) > 1:
                    index.promotions.pop()
                    return index.versions[index.promotions[-1] - 1]
        raise WorkloadError(f"{self.folder} has no earlier model to return to.")

    @contextmanager
    def _changing(self) -> Iterator[Index]:
        with locked(self._index):
            yield (index := self.index())
            write_atomically(self._index, index.model_dump_json(indent=2))

    def _add(self, index: Index, survey: Survey, card: Card) -> Version:
        number = len(index.versions) + 1
        version = Version(version=number, added_at=datetime.now(UTC), **dict(card))
        write_atomically(self.path(version), survey.model.read_bytes())
        index.versions.append(version)
        return version


def _check_no_worse(survey: Survey, new: Model, current: Model, version: int) -> None:
    """Refuse the new model unless it scores at least as well as the current one.

    Both are scored on the same held-back posts, since scores on different data do not compare.
    """
    split, advice = survey.split, "Add --force to promote it anyway."
    learnt = current.has_learnt(split.texts[row] for row in split.test)
    rows = np.array(split.test)[~learnt]
    texts, truth = [split.texts[row] for row in rows], [split.labels[row] for row in rows]
    if set(new.labels) != set(current.labels):
        raise WorkloadError(
            f"Version {version} has other labels, so they cannot be compared. {advice}"
        )
    if learnt.mean() > 1 / 2 or set(truth) != set(new.labels):
        raise WorkloadError(
            f"Version {version} was trained on {learnt.sum():,} of this survey's {len(learnt):,} "
            f"held-back posts, so they cannot be compared. Surveys with one --seed hold back "
            f"much the same posts. {advice}"
        )
    ours, theirs = macro_f1(truth, new.predict(texts)), macro_f1(truth, current.predict(texts))
    if ours < theirs:
        raise WorkloadError(
            f"This model is worse than version {version}: macro F1 {ours:.3f} against "
            f"{theirs:.3f}, on {len(rows):,} posts that neither was trained on. {advice}"
        )
