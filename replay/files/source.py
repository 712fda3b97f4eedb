"""Decompresses an input file or pipe, and detects its text encoding."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import chardet
from xopen import xopen

from replay.files.workspace import FileFormatError, Workspace, get_first_line

STDIN_PATH = Path("-")
ZIP_MAGIC = b"PK\x03\x04"
BLOCK_SIZE = 1 << 20

_SAMPLE_SIZE = 1 << 16
# Given every code page as a candidate, chardet misclassifies short Western European text.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decompress_file(workspace: Workspace, path: Path) -> Path:
    """Return a seekable, uncompressed copy of `path`, with no `[` or `*` for DuckDB to expand."""
    if path == STDIN_PATH:
        path = _copy_stream(workspace, sys.stdin.buffer)
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _copy_stream(workspace, pipe)
    with path.open("rb") as compressed:
        try:
            with xopen(compressed, "rb", threads=0) as stream:
                copy = _copy_stream(workspace, stream)
            return _extract_zip(workspace, copy) if read_magic(copy).startswith(ZIP_MAGIC) else copy
        except FileFormatError, OSError:
            raise
        except Exception as error:  # each decompressor raises its own exception types
            raise make_corruption_error(error) from None


def make_corruption_error(cause: Exception) -> FileFormatError:
    return FileFormatError(f"is damaged or cut short ({get_first_line(cause)})")


def read_magic(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(8)


def detect_encoding(path: Path) -> str:
    """Detect the encoding from the first non-ASCII block, at whatever offset it occurs."""
    with path.open("rb") as stream:
        blocks = iter(partial(stream.read, _SAMPLE_SIZE), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        sample += stream.read(4)  # completes a multibyte character
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _extract_zip(workspace: Workspace, path: Path) -> Path:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if "[Content_Types].xml" in names or "mimetype" in names:
            return path  # a workbook
        if len(names) != 1:
            raise FileFormatError(f"holds {len(names)} files; unpack it and name the one to read")
        with archive.open(names[0]) as member:
            return _copy_stream(workspace, member)


def _copy_stream(workspace: Workspace, stream: IO[bytes]) -> Path:
    path = workspace.make_temp_path()
    with path.open("wb") as output:
        shutil.copyfileobj(stream, output, BLOCK_SIZE)
    return path
