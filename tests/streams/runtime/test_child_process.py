import signal
import subprocess
import sys
import time

import psutil
import pytest

from streams.runtime.child_process import run_child_process

IGNORE_SIGTERM_SCRIPT = (
    "import signal as s, time; s.signal(s.SIGTERM, s.SIG_IGN); print(); time.sleep(60)"
)
PARENT_SCRIPT = f"""
import subprocess, sys, time
from streams.runtime.child_process import run_child_process
with run_child_process([sys.executable, "-uc", {IGNORE_SIGTERM_SCRIPT!r}], grace_seconds=0.1):
    time.sleep(60)
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_child_that_ignores_sigterm_is_killed():
    initial_children = psutil.Process().children()
    with run_child_process(
        [sys.executable, "-uc", IGNORE_SIGTERM_SCRIPT], grace_seconds=0.1, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
    assert child.returncode == -signal.SIGKILL
    assert psutil.Process().children() == initial_children


@pytest.mark.timeout(30)
def test_no_process_outlives_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        while len(children := psutil.Process(parent.pid).children()) < 2:
            time.sleep(0.01)
        assert all(map(is_alive, children))
        parent.kill()
    while any(map(is_alive, children)):
        time.sleep(0.01)
