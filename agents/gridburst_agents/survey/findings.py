"""What a survey found, as `findings.json` holds it. It quotes no post."""

from typing import Literal

from pydantic import BaseModel

WORTHWHILE_GAIN = 0.01
"""In macro F1, from doubling the training posts."""
LARGE_GAIN = 0.03
FEWEST_TO_JUDGE = 100
"""Validation posts. On fewer, two models may agree throughout, and an interval means nothing."""

Parameters = dict[str, str | float]


class Verdict(BaseModel):
    """Whether more labels would help, from what the second half of the training posts added."""

    answer: Literal["rising", "saturated", "unclear"]
    gain: float
    gain_interval: tuple[float, float]
    text: str

    @classmethod
    def judge(cls, gain: float, low: float, high: float, validation_posts: int) -> "Verdict":
        enough = validation_posts >= FEWEST_TO_JUDGE
        answer: Literal["rising", "saturated", "unclear"]
        if enough and low > 0 and gain >= WORTHWHILE_GAIN:
            answer, advice = "rising", "More labels would help"
        elif enough and high < LARGE_GAIN:
            answer, advice = "saturated", "More labels would help little"
        else:
            answer = "unclear"
            advice = f"{validation_posts:,} validation posts cannot show whether more labels help"
        spread = f" (90% interval {low:+.3f} to {high:+.3f})" if enough else ""
        text = f"{advice}: doubling the training posts changed macro F1 by {gain:+.3f}{spread}."
        return cls(answer=answer, gain=gain, gain_interval=(low, high), text=text)


class Point(BaseModel):
    percent: int
    posts: int
    macro_f1: float


class Curve(BaseModel):
    """The validation scores of the best candidate with some features."""

    parameters: Parameters
    points: list[Point]


class Effect(BaseModel):
    """The validation scores, on all the training posts, of the candidates with one value."""

    value: str | float
    best: float
    mean: float


class ClassScores(BaseModel):
    label: str
    precision: float
    recall: float
    f1: float
    posts: int


class Usage(BaseModel):
    host: str
    tasks: int
    cpu_seconds: float


class Findings(BaseModel):
    name: str
    data_hash: str
    seed: int
    posts: dict[Literal["training", "validation", "test"], int]
    fits: int
    parameters: Parameters
    validation_macro_f1: float
    test_macro_f1: float
    test_interval: tuple[float, float]
    verdict: Verdict
    curves: list[Curve]
    """The winner's comes first."""
    effects: dict[str, list[Effect]]
    classes: list[ClassScores]
    confusion: list[list[int]]
    """A row for each true class and a column for each predicted, in the order of `classes`."""
    usage: list[Usage]
