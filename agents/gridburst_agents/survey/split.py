"""Divide posts for training, validation and the final test, whatever their order in the file."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mode

from gridburst_agents.errors import WorkloadError
from gridburst_agents.sheets import folded
from gridburst_agents.survey.posts import Post

HELD_PERCENT = 15
"""The percent of each class kept for validation. As much again is kept for the test."""
MIN_CLASS_POSTS = 5


@dataclass(frozen=True)
class Split:
    """The posts, ordered training, validation, test, with the row numbers of each part."""

    texts: list[str]
    labels: list[str]
    joins_at_percent: list[int]
    """For each training post, the smallest percent of the training data that includes it."""
    validation: list[int]
    test: list[int]

    def training(self, percent: int = 100) -> list[int]:
        return [row for row, least in enumerate(self.joins_at_percent) if least <= percent]


def split_posts(posts: Iterable[Post], seed: int) -> Split:
    training: list[Post] = []
    validation: list[Post] = []
    test: list[Post] = []
    joins_at_percent: list[int] = []
    for groups in _groups_by_class(posts, seed):
        held = max(1, len(groups) * HELD_PERCENT // 100)
        test += (post for group in groups[:held] for post in group)
        validation += (post for group in groups[held : 2 * held] for post in group)
        rest = groups[2 * held :]
        for place, group in enumerate(rest):
            training += group
            joins_at_percent += [100 * place // len(rest) + 1] * len(group)
    ordered = training + validation + test
    first_test = len(ordered) - len(test)
    return Split(
        texts=[post.text for post in ordered],
        labels=[post.label for post in ordered],
        joins_at_percent=joins_at_percent,
        validation=list(range(len(training), first_test)),
        test=list(range(first_test, len(ordered))),
    )


def post_key(text: str, seed: int = 0) -> str:
    """Hash a post. Duplicates get the same key, and sorting by key shuffles the rest."""
    return hashlib.sha256(f"{seed} {folded(text)}".encode()).hexdigest()[:16]


def _groups_by_class(posts: Iterable[Post], seed: int) -> list[list[list[Post]]]:
    """Return each class's groups of duplicates, shuffled. A group takes its commonest label."""
    groups = defaultdict(list)
    classes: dict[str, list[list[Post]]] = {}
    for post in sorted(posts):
        groups[post_key(post.text, seed)].append(post)
        classes[post.label] = []
    for _, group in sorted(groups.items()):
        classes[mode(post.label for post in group)].append(group)
    if len(classes) == 1:
        raise WorkloadError(
            f"Every post is labelled {next(iter(classes))!r}. Add posts of a second class."
        )
    if small := {
        label: len(each) for label, each in classes.items() if len(each) < MIN_CLASS_POSTS
    }:
        listed = ", ".join(f"{label!r} has {count}" for label, count in sorted(small.items()))
        raise WorkloadError(
            f"A class needs {MIN_CLASS_POSTS} different posts to be split, but {listed}. "
            "Label more, correct the spelling, or remove those rows."
        )
    return [classes[label] for label in sorted(classes, key=folded)]
