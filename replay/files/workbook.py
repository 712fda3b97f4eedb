"""Converts one sheet of a workbook to CSV."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook

from replay.files.delimited import HEADER_SEARCH_LINES, ExpectedSchema
from replay.files.workspace import FileFormatError


def convert_sheet(path: Path, csv_path: Path, requested: str | None, schema: ExpectedSchema) -> str:
    """Write the `requested` or best-matching sheet to `csv_path`, and return its name."""
    with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
        names = workbook.sheet_names
        if requested is not None:
            if requested not in names:
                raise FileFormatError(f"has no sheet {requested!r}; --sheet takes one of {names}")
            names = [requested]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        sheet = _select_sheet(sheets, schema)
        with csv_path.open("w", encoding="utf-8", newline="") as output:
            csv.writer(output).writerows(_iter_rows(sheet))
    return sheet.name


def _select_sheet(sheets: list[CalamineSheet], schema: ExpectedSchema) -> CalamineSheet:
    heads = (islice(_iter_rows(sheet), HEADER_SEARCH_LINES) for sheet in sheets)
    scores = [max(map(schema.score_header, head), default=-1) for head in heads]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores) > 0:
        names = [sheet.name for sheet in best]
        raise FileFormatError(f"sheets {names} could each fit; name one with --sheet")
    return best[0]


def _iter_rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    for row in sheet.iter_rows() if sheet.height else ():
        yield list(map(_format_cell, row))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # a workbook stores every number as a float
    return str(cell).replace("\n", " ").replace("\r", " ")
