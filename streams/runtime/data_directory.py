"""The lock on a worker's data directory, and the worker id stored in it."""

import fcntl
import re
import socket
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import blake2b
from io import FileIO
from pathlib import Path

from models.errors import ForebayError


@contextmanager
def lock_data_directory(directory: Path) -> Iterator[str]:
    """Hold an exclusive lock on `directory`, and yield its worker id."""
    with ExitStack() as stack:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = stack.enter_context((directory / "worker-id").open("a+b", buffering=0))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            worker_id = _get_or_create_worker_id(file, directory)
        except BlockingIOError:
            raise ForebayError(
                f"another worker is using {directory}; give each worker its own --data-dir"
            ) from None
        except OSError as error:
            raise ForebayError(f"cannot use {directory} as --data-dir: {error.strerror}") from None
        yield worker_id


def _get_or_create_worker_id(file: FileIO, directory: Path) -> str:
    file.seek(0)
    if re.fullmatch(rb"[0-9a-f]{12}\n", content := file.read(64)):
        return content.decode().strip()
    # Deterministic, so that a worker keeps its static membership if the directory is deleted.
    location = f"{socket.gethostname()} {uuid.getnode()} {directory.resolve()}"
    worker_id = blake2b(location.encode(), digest_size=6).hexdigest()
    file.truncate(0)
    file.write(f"{worker_id}\n".encode())
    return worker_id
