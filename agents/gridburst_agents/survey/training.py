"""Fit classifiers, sharing the n-grams and the weighting between them."""

import io
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.files import locked, write_atomically
from gridburst_agents.survey.folder import Survey
from gridburst_agents.survey.grid import Candidate, Weighting
from gridburst_agents.survey.pipelines import build_classifier, build_features, build_ngrams
from gridburst_agents.survey.posts import normalised


class Ngrams:
    """Which n-grams each post of a survey has. The first task to need a block computes it."""

    def __init__(self, survey: Survey, features: str) -> None:
        self.features = features
        self.blocks = {block: _shared_block(survey, block) for block in features.split("+")}
        self.labels = np.array(survey.split.labels)


class Training:
    """A training set, weighted once for any number of classifiers."""

    def __init__(self, ngrams: Ngrams, weighting: Weighting, rows: list[int]) -> None:
        self.features = build_features(ngrams.features, weighting)
        self._ngrams, self._labels = ngrams, ngrams.labels[rows]
        # A slice shares its steps with the whole, so this fits `features` too.
        self._weights = {block: steps[1:] for block, steps in self.features.transformer_list}
        self._matrix = sparse.hstack([self._learn(block, rows) for block in self._weights], "csr")

    def fit(self, candidate: Candidate) -> Any:
        # One thread makes sums round alike on every host. Poor convergence shows in the score.
        with (
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            return build_classifier(candidate).fit(self._matrix, self._labels)

    def weigh(self, rows: list[int]) -> Any:
        blocks = self._ngrams.blocks
        weighed = [steps.transform(blocks[block][rows]) for block, steps in self._weights.items()]
        return sparse.hstack(weighed, "csr")

    def _learn(self, block: str, rows: list[int]) -> Any:
        counts = self._ngrams.blocks[block][rows]
        if np.all(np.unique(counts.indices, return_counts=True)[1] == len(rows)):
            raise WorkloadError(
                f"{len(rows)} training posts do not differ in their {block} n-grams. "
                "Check --text, or give a --grid without those."
            )
        return self._weights[block].fit_transform(counts, self._labels)


def _shared_block(survey: Survey, block: str) -> Any:
    path = survey.features / f"{block}.npz"
    with locked(path):
        if not path.exists():
            found = build_ngrams(block).transform(map(normalised, survey.split.texts))
            sparse.save_npz(file := io.BytesIO(), found.astype(bool), compressed=False)
            write_atomically(path, file.getvalue())
    return sparse.load_npz(path).astype(float)
