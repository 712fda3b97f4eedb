import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.pipeline.cluster import wait_until


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_demo_shows_lists_and_leaves_no_process_behind(request, tmp_path, stop):
    if request.config.getoption("broker") != "embedded":
        pytest.skip("the demo brings its own broker")
    (tmp_path / "models.py").write_text("raise SystemExit('a file of the user was imported')")
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "forebay", "demo"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background job would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        lines = []
        for line in demo.stdout:
            lines.append(line)
            if line.startswith("Web view: http://127.0.0.1:"):
                break
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(stop)
    assert sum("because of" in line for line in lines) > 20
    assert len(children) >= 2

    def has_exited(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_exited, children)))
    if stop == signal.SIGINT:
        assert not list(tmp_path.glob("forebay-demo-*"))
