"""Errors that are reported to the caller."""

from msgspec import Struct


class Problem(Struct, omit_defaults=True):
    """What was wrong. `parameter` names the one at fault, `position` a character in it."""

    error: str
    parameter: str | None = None
    merged_into: str | None = None
    position: int | None = None


class ApiError(Exception):
    """A rejected request. `status` is an HTTP status code."""

    def __init__(
        self,
        status: int,
        error: str,
        parameter: str | None = None,
        merged_into: str | None = None,
        position: int | None = None,
    ) -> None:
        super().__init__(error)
        self.status, self.body = status, Problem(error, parameter, merged_into, position)
