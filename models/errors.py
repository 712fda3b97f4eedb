"""The base class of user-facing errors."""


class ForebayError(Exception):
    """An error whose message states the problem, its location and the remedy."""
