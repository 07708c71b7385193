"""Errors, typed by what the caller does next. Each message names a cause and a next step."""


class GridburstError(Exception):
    """A failure that is explained to a person, not shown as a traceback."""


class Invalid(GridburstError):
    """The request or the settings are wrong; sending them again will not help."""


class Unauthenticated(GridburstError):
    """The caller has not proved who they are."""


class Forbidden(GridburstError):
    """The caller is known, and may not do this."""


class NotFound(GridburstError):
    """There is no such thing, as far as this caller may know."""


class Conflict(GridburstError):
    """The thing has moved on; look at it again."""


class TooOften(GridburstError):
    """The caller has passed a limit of rate, and may try again later."""


class Unavailable(GridburstError):
    """Something outside did not answer. What was asked of it may or may not have happened."""
