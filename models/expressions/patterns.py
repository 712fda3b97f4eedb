"""LIKE patterns."""

import re
from collections.abc import Callable


def compile_pattern(pattern: str, ignore_case: bool) -> Callable[[str], object]:
    """Return a predicate in which `%` matches any characters, and `_` matches one."""
    first, *others = (".".join(map(re.escape, part.split("_"))) for part in pattern.split("%"))
    # Atomic groups prevent backtracking that is exponential in the number of `%`.
    middle = "".join(f"(?>.*?{part})" for part in others[:-1])
    last = f".*{others[-1]}" if others else ""
    flags = re.DOTALL | (re.IGNORECASE if ignore_case else re.NOFLAG)
    return re.compile(first + middle + last, flags).fullmatch
