"""Detects a file's format from its content, ignoring its extension, and opens it as a `Table`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
from python_calamine import CalamineError

from replay.config import TextConfig
from replay.files import documents, source
from replay.files.delimited import HEADER_SEARCH_LINES, ExpectedSchema, open_delimited_table
from replay.files.table import Table
from replay.files.workbook import convert_sheet
from replay.files.workspace import FileFormatError, Workspace
from streams.messages.mapping import MappingConfig

_PARQUET_MAGIC = b"PAR1"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"


@contextmanager
def prefix_messages(workspace: Workspace, path: Path) -> Iterator[Workspace]:
    """Yield a workspace whose log messages name `path`, and name it in any read error too."""
    name = "standard input" if path == source.STDIN_PATH else str(path)
    prefix = f"{Path(name).name}: "
    try:
        yield replace(workspace, log_message=lambda text: workspace.log_message(prefix + text))
    except FileFormatError as error:
        raise FileFormatError(f"{name}: {error}") from None
    except UnicodeError as error:
        raise FileFormatError(f"{name}: {error}; pass the right --encoding") from None
    except OSError as error:
        raise FileFormatError(f"{name}: {error.strerror or error}") from None
    except (CalamineError, duckdb.InvalidInputException, duckdb.IOException) as error:
        raise FileFormatError(f"{name}: {source.make_corruption_error(error)}") from None


def open_table(
    workspace: Workspace,
    path: Path,
    config: TextConfig,
    schema: ExpectedSchema,
    mapping: MappingConfig | None = None,
) -> Table:
    """Open `path` in any supported format. `mapping` applies only to JSON and Parquet."""
    path = source.decompress_file(workspace, path)
    magic = source.read_magic(path)
    if magic.startswith(_PARQUET_MAGIC):
        return documents.open_parquet_table(workspace, path, mapping)
    if magic.startswith((source.ZIP_MAGIC, _XLS_MAGIC)):
        csv_path = workspace.make_temp_path()
        sheet_name = convert_sheet(path, csv_path, config.sheet, schema)
        csv_config = TextConfig(header=config.header, separator=",", encoding="utf-8")
        table = _open_text_table(workspace, csv_path, csv_config, schema, None)
        return replace(table, description=f"sheet {sheet_name!r}", row_unit="row", separator=None)
    return _open_text_table(workspace, path, config, schema, mapping)


def _open_text_table(
    workspace: Workspace,
    path: Path,
    config: TextConfig,
    schema: ExpectedSchema,
    mapping: MappingConfig | None,
) -> Table:
    encoding = config.encoding or source.detect_encoding(path)
    with path.open(encoding=encoding) as rest:
        lines = iter(partial(rest.readline, source.BLOCK_SIZE), "")
        head = list(islice(lines, HEADER_SEARCH_LINES))
        head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
        if not any(map(str.strip, head)):
            if len(head) < HEADER_SEARCH_LINES:
                raise FileFormatError("is empty")
            raise FileFormatError(f"starts with {HEADER_SEARCH_LINES} blank lines")
        if documents.is_json(head):
            table = documents.open_json_table(workspace, head, rest, mapping)
        else:
            table = open_delimited_table(workspace, head, rest, config, schema)
    path.unlink()
    if encoding.lower().startswith("utf-8"):
        return table
    return replace(table, description=f"{table.description}, in {encoding}")
