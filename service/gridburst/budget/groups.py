"""The project that pays for a job that names none, by its owner's Unix groups."""

import grp

from gridburst.auth.unix import groups_of
from gridburst.common.errors import Invalid
from gridburst.common.settings import ANYONE, Budget


def home_project(budget: Budget, user: str) -> str | None:
    """Return the project that one of the user's groups stands for, trying the primary one first.

    Failing that, a default cap on projects applies to the primary group itself, as ``@name``.
    """
    by_group = {
        group.removeprefix("@"): name
        for name, project in reversed(budget.projects.items())
        for group in project.groups
    }
    if not (by_group or ANYONE in budget.projects):
        return None
    groups = groups_of(user)
    named = next((by_group[group] for group in groups if group in by_group), None)
    return named or (f"@{next(iter(groups), user)}" if ANYONE in budget.projects else None)


def check_groups(budget: Budget) -> None:
    """Raise if a project names a group that this host does not know, and so limits nobody."""
    for name, project in budget.projects.items():
        for group in project.groups:
            try:
                grp.getgrnam(group.removeprefix("@"))
            except KeyError:
                raise Invalid(f"Project {name} names the unknown Unix group {group}.") from None
