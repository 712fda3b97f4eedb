"""Child processes that terminate with their parent, even when the parent is killed."""

import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# Only the parent holds the write end of the watcher's stdin, so the read returns when it exits.
_WATCHER_SCRIPT = """
import os, signal, sys, time
child_pid, grace_seconds = int(sys.argv[1]), float(sys.argv[2])
sys.stdin.read()
os.kill(child_pid, signal.SIGTERM)
for _ in range(int(grace_seconds * 20)):
    os.kill(child_pid, signal.SIGCONT)  # raises, which ends the watcher, once the child has exited
    time.sleep(0.05)
os.kill(child_pid, signal.SIGKILL)
"""


@contextmanager
def run_child_process(
    command: Sequence[str], grace_seconds: float = 30, **popen_options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` until the block exits; then send SIGTERM, and SIGKILL after `grace_seconds`.

    The child has its own session, so Ctrl-C reaches only the parent, which can then stop
    its children in the right order.
    """
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, **popen_options
    ) as child:
        watcher = None
        try:
            watcher = subprocess.Popen(
                [sys.executable, "-ISc", _WATCHER_SCRIPT, str(child.pid), str(grace_seconds)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            yield child
        finally:
            try:
                child.terminate()
                child.send_signal(signal.SIGCONT)
                child.wait(grace_seconds)
            except subprocess.TimeoutExpired:
                pass
            finally:
                child.kill()
                if watcher:
                    watcher.kill()
                    watcher.communicate()
