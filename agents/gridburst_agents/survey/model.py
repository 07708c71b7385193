"""A trained model with its metadata, in a file that runs no code when it is loaded."""

import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import skops.io
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import softmax
from skops.io.exceptions import UntrustedTypesFoundException

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.files import write_atomically
from gridburst_agents.survey.findings import Parameters
from gridburst_agents.survey.posts import normalised
from gridburst_agents.survey.split import post_key

MAX_UNPACKED_BYTES = 2**30
_BATCH_POSTS = 10_000


class Card(BaseModel):
    name: str
    data_hash: str
    seed: int
    parameters: Parameters
    validation_macro_f1: float
    test_macro_f1: float


@dataclass(frozen=True)
class Model:
    pipeline: Any
    card: Card
    learnt_keys: NDArray[np.bytes_]
    """Hashes of its training posts, so that it is never scored on those."""

    @classmethod
    def of(cls, pipeline: Any, card: Card, learnt: Iterable[str]) -> "Model":
        return cls(pipeline, card, np.unique(_keys(learnt)))

    @classmethod
    def load(cls, path: Path) -> "Model":
        advice = "Name the model.skops that `gridburst survey run` wrote."
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise WorkloadError(f"{path} unpacks to over 1 GiB, the limit. {advice}")
            pipeline = skops.io.load(path, trusted=[])
            return cls(pipeline, Card.model_validate_json(pipeline.card), pipeline.learnt_keys)
        except WorkloadError:
            raise
        except OSError as error:
            raise WorkloadError(f"Cannot read {path}: {error.strerror}. {advice}") from error
        except UntrustedTypesFoundException as error:
            raise WorkloadError(f"{path} could run code, so it is not loaded. {advice}") from error
        except Exception as error:  # skops passes on whatever zip, JSON and NumPy raise
            raise WorkloadError(f"{path} is damaged, or is not a model. {advice}") from error

    def save(self, path: Path) -> None:
        # The metadata goes in attributes, so that skops alone loads the file as a plain pipeline.
        self.pipeline.card = self.card.model_dump_json()
        self.pipeline.learnt_keys = self.learnt_keys
        packed = skops.io.dumps(self.pipeline, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        write_atomically(path, packed)

    @property
    def labels(self) -> list[str]:
        return [str(label) for label in self.pipeline.classes_]

    def scores(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """A row for each text, with a column for each of `labels`. Each row sums to 1."""
        scores = np.empty((len(texts), len(self.labels)))
        for start in range(0, len(texts), _BATCH_POSTS):
            batch = slice(start, start + _BATCH_POSTS)
            margins = self.pipeline.decision_function([normalised(each) for each in texts[batch]])
            scores[batch] = class_scores(margins)
        return scores

    def predict(self, texts: Sequence[str]) -> list[str]:
        labels = self.labels
        return [labels[best] for best in self.scores(texts).argmax(axis=1)]

    def has_learnt(self, texts: Iterable[str]) -> NDArray[np.bool_]:
        return np.isin(_keys(texts), self.learnt_keys)


def class_scores(margins: NDArray[np.float64]) -> NDArray[np.float64]:
    if margins.ndim == 1:  # with two classes, scikit-learn gives only the second's margin
        margins = np.column_stack([np.zeros_like(margins), margins])
    return np.asarray(softmax(margins, axis=1))


def _keys(texts: Iterable[str]) -> NDArray[np.bytes_]:
    return np.array([post_key(text) for text in texts], dtype=np.bytes_)
