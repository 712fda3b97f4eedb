"""Markdown tables, aligned for reading in a terminal."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align the first column left, and the others right."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    first_width, *widths = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    cells.insert(1, ["-" * first_width, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(
        f"| {' | '.join([name.ljust(first_width), *map(str.rjust, values, widths, strict=True)])} |"
        for name, *values in cells
    )
