"""Build the scikit-learn estimators for a candidate's parameters."""

from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.svm import LinearSVC

from gridburst_agents.survey.grid import Candidate, Weighting


def build_features(features: str, weighting: Weighting) -> FeatureUnion:
    """Build the features. Each n-gram block is scaled alone, or characters would swamp words."""
    weights = NaiveBayesWeights if weighting == "naive-bayes" else TfidfTransformer

    def steps(block: str) -> Pipeline:
        seen = VarianceThreshold()
        return Pipeline([("ngrams", build_ngrams(block)), ("seen", seen), ("weights", weights())])

    return FeatureUnion([(block, steps(block)) for block in features.split("+")])


def build_ngrams(block: str) -> HashingVectorizer:
    """Build a block's vectoriser. Hashing fits nothing, so tasks share its output with no leak."""
    shortest, longest = block[len("word") :].split("-")
    return HashingVectorizer(
        analyzer="word" if block.startswith("word") else "char_wb",
        ngram_range=(int(shortest), int(longest)),
        binary=True,
        alternate_sign=False,
        norm=None,
    )


def build_classifier(candidate: Candidate) -> LinearSVC | LogisticRegression:
    class_weight = None if candidate.class_weight == "none" else candidate.class_weight
    if candidate.classifier == "logistic":
        return LogisticRegression(C=candidate.c, class_weight=class_weight, max_iter=1000)
    return LinearSVC(C=candidate.c, class_weight=class_weight, dual=True, tol=0.01, random_state=0)


def portable(features: FeatureUnion, classifier: Any) -> Pipeline:
    """Return the fitted pipeline with only scikit-learn's classes, which skops trusts."""
    for _, block in features.transformer_list:
        plain = TfidfTransformer()
        vars(plain).update(vars(block["weights"]))
        block.set_params(weights=plain)
    return Pipeline([("features", features), ("classifier", classifier)])


class NaiveBayesWeights(TfidfTransformer):  # type: ignore[misc]
    """Weighs an n-gram by how much its frequency differs between classes, not by its rarity."""

    def fit(self, counts: Any, labels: Any) -> Self:
        super().fit(counts)
        labels = np.asarray(labels)
        uses = 1 + np.array([counts.T @ (labels == label) for label in np.unique(labels)])
        self.idf_ = np.ptp(np.log(uses / uses.sum(axis=1, keepdims=True)), axis=0)
        return self
