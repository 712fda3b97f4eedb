"""Reads placements from a TOML file."""

import tomllib
from pathlib import Path

from models.errors import ForebayError
from models.placement import Placement
from streams.placements.validation import PlacementError, check_syntax, convert_placement

_PARENT_TABLE = "placements"


def load_placements_file(path: Path) -> dict[str, Placement]:
    """Return the placements in `path`: one table for each, as `[home]` or `[placements.home]`."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ForebayError(f"cannot read placements from {path}: {error}") from None
    nested = tables.pop(_PARENT_TABLE) if isinstance(tables.get(_PARENT_TABLE), dict) else {}
    placements = {}
    for name, table in (*tables.items(), *nested.items()):
        if not isinstance(table, dict):
            raise ForebayError(
                f"{path}: {name!r} is not a table. Put each placement's fields under a header "
                "such as [default] or [placements.default]."
            )
        try:
            if name in placements:
                raise PlacementError(name, "name", "it is defined twice")
            placements[name] = convert_placement(name, table)
            check_syntax(name, placements[name])
        except PlacementError as error:
            raise ForebayError(f"{path}: {error}") from None
    return placements
