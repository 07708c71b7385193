"""Choose the winner on the validation posts, and score it once on the held-back ones."""

from collections import defaultdict
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import ValidationError
from scipy.optimize import minimize_scalar
from sklearn.metrics import confusion_matrix, log_loss, precision_recall_fscore_support

from gridburst_agents.errors import WorkloadError
from gridburst_agents.survey.files import locked, write_atomically
from gridburst_agents.survey.findings import (
    ClassScores,
    Curve,
    Effect,
    Findings,
    Point,
    Usage,
    Verdict,
)
from gridburst_agents.survey.folder import Result, Survey
from gridburst_agents.survey.grid import Candidate, Task
from gridburst_agents.survey.model import Card, Model, class_scores
from gridburst_agents.survey.pipelines import portable
from gridburst_agents.survey.report import render_report
from gridburst_agents.survey.scores import interval, macro_f1, resampled_macro_f1
from gridburst_agents.survey.tasks import logging_failure
from gridburst_agents.survey.training import Ngrams, Training

SHARPNESS_BOUNDS = (0.1, 20)
"""Bounds on the factor that scales margins into probabilities.

Without them, a few validation posts that are all classified correctly would make it infinite.
"""

Scores = dict[Candidate, dict[int, float]]
"""Each candidate's validation scores, by the percent of the training posts."""


def summarise(survey: Survey) -> Findings:
    """Write the model, the findings and the report, unless they are there already."""
    with locked(survey.findings), logging_failure(survey, "summary"):
        if not (findings := read_findings(survey)):
            findings, model = _conclude(survey, _all_results(survey))
            model.save(survey.model)
            write_atomically(survey.report, render_report(findings))
            write_atomically(survey.findings, findings.model_dump_json(indent=2))
        return findings


def read_findings(survey: Survey) -> Findings | None:
    """Return the findings, or None if the survey is not finished."""
    if survey.model.exists() and survey.report.exists() and not survey.pending():
        with suppress(FileNotFoundError, ValidationError):
            return Findings.model_validate_json(survey.findings.read_bytes())
    return None


def _all_results(survey: Survey) -> dict[Task, Result]:
    results = {task: result for task in survey.tasks if (result := survey.result(task))}
    if missing := len(survey.tasks) - len(results):
        raise WorkloadError(
            f"{missing} of {len(survey.tasks)} tasks have no result. See the jobs' output. "
            "Running the survey again does only those."
        )
    return results


def _conclude(survey: Survey, results: dict[Task, Result]) -> tuple[Findings, Model]:
    split, about = survey.split, survey.description
    scores: Scores = {candidate: {} for candidate in about.grid.candidates()}
    for task, result in results.items():
        for candidate, score in result.scores:
            scores[candidate][task.percent] = score
    ranked = sorted(scores, key=lambda candidate: -scores[candidate][100])
    winner = ranked[0]
    ngrams = Ngrams(survey, winner.features)
    verdict, sharpness = _examine(survey, ngrams, winner)

    learnt = split.training() + split.validation
    training = Training(ngrams, winner.weighting, learnt)
    classifier = training.fit(winner)
    classifier.coef_ *= sharpness
    classifier.intercept_ *= sharpness
    truth, predicted = ngrams.labels[split.test], classifier.predict(training.weigh(split.test))

    findings = Findings(
        name=about.name,
        data_hash=about.data_hash,
        seed=about.seed,
        posts={
            "training": len(split.training()),
            "validation": len(split.validation),
            "test": len(split.test),
        },
        fits=about.grid.fits(),
        parameters=winner._asdict(),
        validation_macro_f1=scores[winner][100],
        test_macro_f1=macro_f1(truth, predicted),
        test_interval=interval(resampled_macro_f1(truth, predicted)),
        verdict=verdict,
        curves=_curves(survey, scores, ranked),
        effects=_effects(scores),
        classes=_by_class(truth, predicted),
        confusion=confusion_matrix(truth, predicted).tolist(),
        usage=_usage(results),
    )
    card = Card.model_validate(findings, from_attributes=True)
    pipeline = portable(training.features, classifier)
    return findings, Model.of(pipeline, card, (split.texts[row] for row in learnt))


def _examine(survey: Survey, ngrams: Ngrams, winner: Candidate) -> tuple[Verdict, float]:
    """The verdict, and the factor that best turns the winner's margins into probabilities."""
    validation, truth = survey.split.validation, ngrams.labels[survey.split.validation]

    def tried_at(percent: int) -> tuple[Any, Any]:
        training = Training(ngrams, winner.weighting, survey.split.training(percent))
        classifier, posts = training.fit(winner), training.weigh(validation)
        return classifier.predict(posts), classifier.decision_function(posts)

    (half, _), (whole, margins) = tried_at(50), tried_at(100)
    gain = macro_f1(truth, whole) - macro_f1(truth, half)
    low, high = interval(resampled_macro_f1(truth, whole) - resampled_macro_f1(truth, half))
    best = minimize_scalar(
        lambda factor: log_loss(truth, class_scores(factor * margins)), bounds=SHARPNESS_BOUNDS
    )
    return Verdict.judge(gain, low, high, len(validation)), round(float(best.x), 3)


def _curves(survey: Survey, scores: Scores, ranked: list[Candidate]) -> list[Curve]:
    best: dict[str, Candidate] = {}
    for candidate in ranked:
        best.setdefault(candidate.features, candidate)
    return [
        Curve(
            parameters=candidate._asdict(),
            points=[
                Point(percent=percent, posts=len(survey.split.training(percent)), macro_f1=score)
                for percent, score in sorted(scores[candidate].items())
            ],
        )
        for candidate in best.values()
    ]


def _effects(scores: Scores) -> dict[str, list[Effect]]:
    effects = {}
    for parameter in Candidate._fields:
        by_value = defaultdict(list)
        for candidate, curve in scores.items():
            by_value[getattr(candidate, parameter)].append(curve[100])
        if len(by_value) > 1:
            effects[parameter] = [
                Effect(value=value, best=max(each), mean=fmean(each))
                for value, each in by_value.items()
            ]
    return effects


def _by_class(truth: Any, predicted: Any) -> list[ClassScores]:
    columns = precision_recall_fscore_support(truth, predicted, zero_division=0)
    return [
        ClassScores(label=label, precision=precision, recall=recall, f1=f1, posts=int(posts))
        for label, precision, recall, f1, posts in zip(np.unique(truth), *columns, strict=True)
    ]


def _usage(results: dict[Task, Result]) -> list[Usage]:
    by_host = defaultdict(list)
    for result in results.values():
        by_host[result.host].append(result.cpu_seconds)
    return [
        Usage(host=host, tasks=len(seconds), cpu_seconds=sum(seconds))
        for host, seconds in sorted(by_host.items())
    ]
