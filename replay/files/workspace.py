"""The resources of one read: a DuckDB connection, a temporary directory and a log callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import duckdb
import msgspec

from models.errors import ForebayError

type LogCallback = Callable[[str], None]


class FileFormatError(ForebayError):
    """An input file is unreadable or ambiguous."""


@dataclass(frozen=True)
class Workspace:
    db: duckdb.DuckDBPyConnection
    directory: Path
    log_message: LogCallback

    def make_temp_path(self) -> Path:
        return self.directory / uuid4().hex

    def fetch_rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.db.execute(query, parameters).fetchall()

    def fetch_value(self, query: str, *parameters: object) -> Any:
        return self.fetch_rows(query, *parameters)[0][0]


@contextmanager
def open_workspace(memory_limit_mb: int, log_message: LogCallback) -> Iterator[Workspace]:
    """Open a database that spills to disk above `memory_limit_mb` and downloads no extensions."""
    with TemporaryDirectory(prefix="forebay-") as directory:
        options: dict[str, Any] = {
            "memory_limit": f"{memory_limit_mb}MB",
            "temp_directory": directory,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=options) as db:
            # Each thread allocates its own buffers, which cannot spill.
            thread_count = db.execute("SELECT current_setting('threads')").fetchall()[0][0]
            db.execute(f"SET threads = {max(1, min(thread_count, memory_limit_mb // 128))}")
            db.execute("SET enable_progress_bar = false")
            try:
                yield Workspace(db, Path(directory), log_message)
            except duckdb.OutOfMemoryException as error:
                raise ForebayError(
                    f"out of room ({get_first_line(error)}); raise --reader-memory, or point "
                    "TMPDIR at a larger disk"
                ) from error


def quote_literal(value: object) -> str:
    """Return `value` as an SQL string literal, for clauses where DuckDB accepts no parameter."""
    return "'" + str(value).replace("'", "''") + "'"


def get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def encode_json(value: object) -> str:
    """Encode a collection as one SQL parameter; DuckDB converts a Python list many times slower."""
    return msgspec.json.encode(value).decode()
