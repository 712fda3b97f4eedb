"""The embedded broker: the Kafka service of noida-db, for evaluation only."""

import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from models.errors import ForebayError
from streams.runtime.child_process import run_child_process

HOST = "127.0.0.1"
_STARTUP_TIMEOUT_SECONDS = 120
_READY_MESSAGE = b"press Ctrl-C to stop"


@dataclass(frozen=True)
class EmbeddedBroker:
    address: str
    process: subprocess.Popen[bytes]
    log_file: IO[bytes]

    def wait(self) -> None:
        """Block until the broker exits; raise if its exit status is not 0."""
        if self.process.wait() != 0:
            raise ForebayError(f"the embedded broker stopped: {self._get_failure_cause()}")

    def _wait_until_ready(self) -> None:
        poll_startup = Retrying(
            retry=retry_if_result(lambda is_ready: not is_ready and self.process.poll() is None),
            stop=stop_after_delay(_STARTUP_TIMEOUT_SECONDS),
            wait=wait_fixed(0.01),
            retry_error_callback=lambda _: False,
        )
        if not poll_startup(lambda: _READY_MESSAGE in self._read_log()):
            raise ForebayError(f"the embedded broker did not start: {self._get_failure_cause()}")

    def _read_log(self) -> bytes:
        # The broker shares this file's position, so reading must not move it.
        return os.pread(self.log_file.fileno(), 2**20, 0)

    def _get_failure_cause(self) -> str:
        lines = self._read_log().decode(errors="replace").splitlines()
        errors = (line.removeprefix("error: ") for line in lines if line.startswith("error: "))
        return next(errors, f"exit status {self.process.poll()}")


def find_free_port(port: int = 0) -> int:
    """Return `port` if it is free on loopback, or any free port if `port` is 0."""
    try:
        with socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise ForebayError(
            f"cannot listen on {HOST}:{port}: {cause}; choose another port"
        ) from None


@contextmanager
def run_embedded_broker(data_directory: Path, port: int = 0) -> Iterator[EmbeddedBroker]:
    """Run a broker on loopback until the block or this process exits."""
    port = find_free_port(port)
    # The package's script would only add a Python process that forwards no signals.
    binary = str(files("noida_db") / "noida-db")
    if not os.access(binary, os.X_OK):
        Path(binary).chmod(0o755)
    command = [binary, "start", "--only", "kafka", "--host", HOST, "--kafka-port", str(port)]
    command += ["--data-dir", str(data_directory.absolute())]
    with TemporaryFile() as file, run_child_process(command, stdout=file, stderr=file) as process:
        broker = EmbeddedBroker(f"{HOST}:{port}", process, file)
        broker._wait_until_ready()
        yield broker
