import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import models.kernels.jit

KERNEL_SOURCE = (
    "from models.kernels.jit import jit\n{imports}\n@jit\ndef get_value(x):\n    {body}\n"
)


@pytest.fixture
def project(tmp_path):
    """A project in which a kernel of `streams` depends indirectly on a constant of `models`."""
    for package in ("models", "models/kernels", "streams"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    shutil.copy(Path(models.kernels.jit.__file__), tmp_path / "models/kernels")
    (tmp_path / "models/constants.py").write_text("VALUE = 1\n")
    (tmp_path / "models/inner.py").write_text(
        KERNEL_SOURCE.format(imports="from models.constants import VALUE", body="return x + VALUE")
    )
    (tmp_path / "streams/outer.py").write_text(
        KERNEL_SOURCE.format(imports="from models import inner", body="return inner.get_value(x)")
    )
    return tmp_path


def start_python(project, code, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", f"from streams.outer import get_value\n{code}"],
        cwd=project,
        env=environment | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def call_kernel(project, **variables):
    """Return the kernel's result, and whether it was loaded from the cache."""
    code = "print(get_value(0), len(get_value.stats.cache_hits))"
    result, hit_count = start_python(project, code, **variables).communicate()[0].split()
    return int(result), hit_count == "1"


def test_cache_is_invalidated_by_a_transitive_import(project):
    assert call_kernel(project) == (1, False)
    assert call_kernel(project) == (1, True)
    (project / "models/constants.py").write_text("VALUE = 2\n")
    assert call_kernel(project) == (2, False)


def test_cache_is_keyed_on_bounds_checking(project):
    call_kernel(project)
    assert call_kernel(project, NUMBA_BOUNDSCHECK="1") == (1, False)
    assert call_kernel(project) == (1, True)


def test_compilation_waits_for_the_lock_of_another_process(project):
    hold_lock = (
        "from models.kernels.jit import _lock_cache\nwith _lock_cache(): print(flush=True); input()"
    )
    with (
        start_python(project, hold_lock) as holder,
        start_python(project, "print(flush=True); input(); print(get_value(0))") as waiter,
    ):
        assert holder.stdout.readline() == waiter.stdout.readline() == "\n"
        with pytest.raises(subprocess.TimeoutExpired):
            waiter.communicate("\n", timeout=3)
        assert not list(project.rglob("*.nbi"))
        holder.communicate("\n")
        assert waiter.communicate()[0] == "1\n"
