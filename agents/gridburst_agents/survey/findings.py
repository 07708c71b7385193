"""What a survey found, as `findings.json` holds it. It quotes no post."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

WORTHWHILE_GAIN = 0.01
"""The least gain in macro F1, from doubling the training posts, that is worth more labels."""
LARGE_GAIN = 0.03
FEWEST_TO_JUDGE = 100
"""The fewest validation posts for a verdict.

On fewer, two models may agree on every post, and the bootstrap interval means nothing.
"""

Parameters = dict[str, str | FiniteFloat]
Score = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=2**53)]


class Verdict(BaseModel):
    """Whether more labels would help, from what the second half of the training posts added."""

    answer: Literal["rising", "saturated", "unclear"]
    gain: FiniteFloat
    gain_interval: tuple[FiniteFloat, FiniteFloat]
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
    percent: Count
    posts: Count
    macro_f1: Score


class Curve(BaseModel):
    """A learning curve: the validation scores of the best candidate for one set of features."""

    parameters: Parameters
    points: list[Point] = Field(min_length=1)


class Effect(BaseModel):
    """The best and mean validation scores, at 100%, of the candidates with a parameter's value."""

    value: str | FiniteFloat
    best: Score
    mean: Score


class ClassScores(BaseModel):
    label: str
    precision: Score
    recall: Score
    f1: Score
    posts: Count


class Usage(BaseModel):
    host: str
    tasks: Count
    cpu_seconds: float = Field(ge=0, le=2**53)


class Findings(BaseModel):
    name: str
    data_hash: str
    seed: int
    posts: dict[Literal["training", "validation", "test"], Count] = Field(min_length=3)
    fits: Count
    parameters: Parameters
    validation_macro_f1: Score
    test_macro_f1: Score
    test_interval: tuple[Score, Score]
    verdict: Verdict
    curves: list[Curve] = Field(min_length=1)
    """The winner's curve comes first."""
    effects: dict[str, list[Effect]]
    classes: list[ClassScores]
    confusion: list[list[Count]]
    """A row for each true class and a column for each predicted, in the order of `classes`."""
    usage: list[Usage]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        """Check that the fields agree, since the service renders a file that anyone may edit."""
        sides = {len(self.classes), len(self.confusion), *map(len, self.confusion)}
        if len(sides) > 1 or not all(map(any, self.confusion)):
            raise ValueError("the confusion matrix does not match the classes")
        if not self.effects.keys() <= self.parameters.keys():
            raise ValueError("an effect is of no parameter")
        return self
