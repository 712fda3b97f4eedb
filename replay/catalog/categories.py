"""Parses category cells: `A > B`, `a.b`, `Action|Comedy`, JSON lists, or one cell per level."""

import re
from collections.abc import Collection, Sequence
from unicodedata import normalize

import msgspec

from models.catalog.item import CategoryPath

_CONTROL_CHARACTERS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]")
_DOTTED_PATH = re.compile(r"[\w&-]+(\.[\w&-]+)+")
_NULL_CATEGORIES = {"", "(no genres listed)", "na", "n/a", "nan", "null", "\\n"}
_decode_json_paths = msgspec.json.Decoder(list[str | int | list[str | int]]).decode


def detect_level_separator(cells: Collection[str]) -> str:
    """A dot is the separator only if every dot in `cells` is: "St. Patrick's Day" is one name."""
    paths = [path.strip() for cell in cells for path in cell.split("|") if "." in path]
    is_dotted = paths and all(map(_DOTTED_PATH.fullmatch, paths))
    return "." if is_dotted and not any(">" in cell for cell in cells) else ">"


def parse_paths(cells: Sequence[str | None], separator: str, is_genre: bool) -> list[CategoryPath]:
    """Parse one row's category `cells`. Commas and semicolons delimit paths only if `is_genre`."""
    paths: list[Sequence[object]]
    if len(cells) > 1:
        paths = [[cell for cell in cells if cell]]
    else:
        parts = _split_cell(cells[0] or "", "[|,;]" if is_genre else "[|]", separator)
        paths = [part if isinstance(part, list) else str(part).split(separator) for part in parts]
    return [path for path in map(_normalize_path, paths) if path]


def _split_cell(cell: str, path_delimiter: str, level_separator: str) -> Sequence[object]:
    if cell.startswith("["):
        try:
            return _decode_json_paths(cell)
        except msgspec.DecodeError:
            pass  # a name in brackets
    return [cell] if re.search(path_delimiter, level_separator) else re.split(path_delimiter, cell)


def _normalize_path(path: Sequence[object]) -> CategoryPath:
    names = (normalize_text(str(level)) for level in path)
    return tuple(name for name in names if name.lower() not in _NULL_CATEGORIES)


def normalize_text(text: str) -> str:
    """Return `text` in NFC, with whitespace and control characters collapsed to single spaces."""
    return " ".join(normalize("NFC", _CONTROL_CHARACTERS.sub(" ", text)).split())
