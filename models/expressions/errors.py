"""The error of an invalid expression or parameter."""

from models.errors import ForebayError

_MAX_QUOTED_LENGTH = 60


class ExpressionError(ForebayError):
    """`position` is a 1-based character number in the expression.

    `parameter_name` is set if the cause is a missing or invalid value of that parameter.
    """

    def __init__(
        self, problem: str, position: int, detail: str = "", parameter_name: str | None = None
    ) -> None:
        super().__init__(problem, position, detail, parameter_name)
        self.position, self.parameter_name = position, parameter_name
        self._message = f"{problem} at position {position}{detail and ': '}{detail}"

    def __str__(self) -> str:
        return self._message


def quote_text(text: str) -> str:
    """Return `text` truncated, escaped and quoted, for an error message."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}...")
