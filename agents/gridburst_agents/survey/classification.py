"""Label posts with a model, and flag those that someone should look at."""

from collections.abc import Sequence
from typing import NamedTuple

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import folded
from gridburst_agents.survey.model import Model
from gridburst_agents.survey.rules import personal_details


class Judgement(NamedTuple):
    label: str
    score: float
    """The label's score, from 0 to 1."""
    flags: list[str]
    """Any of `model`, `email` and `phone`."""


def classify(
    model: Model, texts: Sequence[str], flag: Sequence[str] = (), threshold: float = 0.5
) -> list[Judgement]:
    """Label each text. Its flag is `model` if the `flag` labels' scores sum to `threshold`."""
    if not 0 < threshold <= 1:
        raise WorkloadError(f"The threshold is {threshold}. Give one above 0, and at most 1.")
    labels = model.labels
    flagged = sorted({_column(labels, label) for label in flag})
    judgements = []
    for text, scores in zip(texts, model.scores(texts), strict=True):
        flags = ["model"] if text and scores[flagged].sum() >= threshold else []
        label, score = labels[scores.argmax()], round(float(scores.max()), 4)
        judgements.append(Judgement(label, score, flags + personal_details(text)))
    return judgements


def _column(labels: list[str], wanted: str) -> int:
    for column, label in enumerate(labels):
        if folded(label) == folded(wanted):
            return column
    known = ", ".join(map(repr, labels))
    raise WorkloadError(f"The model has no label {wanted!r} to flag. Choose among {known}.")
