"""Numba decorators, with a disk cache that is keyed on all dependencies and locked."""

import fcntl
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, compiler_lock

_PROJECT_ROOT = Path(__file__).parents[2]
_PROJECT_IMPORT = re.compile(r"^ *(?:from|import) ((?:models|streams|replay)\b[\w.]*)", re.M)
_numba_caching: Any = caching
_compiler_lock: Any = compiler_lock.global_compiler_lock


def jit[Function: Callable[..., Any]](function: Function, refcounts: bool = True) -> Function:
    """Compile `function` on first use, cache it on disk, and release the GIL while it runs."""
    options: Any = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": refcounts}
    dispatcher: Any = numba.njit(**options)(function)
    # Numba checks only the kernel's own file, but inlines functions and constants from others.
    # The key is in the file names because Numba unpickles an index before it checks its stamp.
    key, disk_cache = _compute_cache_key(Path(function.__code__.co_filename)), dispatcher._cache
    disk_cache._cache_file = _numba_caching.IndexDataCacheFile(
        disk_cache.cache_path, f"{disk_cache._impl.filename_base}.{key}", key
    )
    dispatcher.compile = _lock_cache()(dispatcher.compile)
    return cast(Function, dispatcher)


def jit_without_refcounts[Function: Callable[..., Any]](function: Function) -> Function:
    """`jit` for a kernel that allocates and returns no array.

    Atomic reference counting at every slice and call can cost more than the loop itself.
    """
    return jit(function, refcounts=False)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into the kernels that call it."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@jit_inline
def to_unsigned(value: int) -> np.uint64:
    """Convert an array index, so that Numba omits the check for negative indices."""
    return np.uint64(value)


@cache
def _compute_cache_key(module_path: Path) -> str:
    """Hash the compiler settings, `module_path` and its transitive project imports."""
    settings = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    settings.pop("NUMBA_CACHE_DIR", None)
    digest = blake2b(repr((np.__version__, sorted(settings.items()))).encode(), digest_size=8)
    paths = [module_path]
    for path in paths:
        source = path.read_text("utf-8")
        digest.update(source.encode())
        for module_name in _PROJECT_IMPORT.findall(source):
            stem = _PROJECT_ROOT / module_name.replace(".", "/")
            imported = sorted(stem.rglob("*.py")) if stem.is_dir() else [stem.with_suffix(".py")]
            paths += [other for other in imported if other not in paths and other.exists()]
    return digest.hexdigest()


@contextmanager
def _lock_cache() -> Iterator[None]:
    """Exclude other processes: concurrent saves can map a signature to another's machine code."""
    with _compiler_lock:
        if _held_locks:  # A kernel compiles its callees while it holds the lock.
            yield
            return
        _LOCK_DIRECTORY.mkdir(parents=True, exist_ok=True)
        _held_locks.append(os.open(_LOCK_DIRECTORY, os.O_RDONLY))
        try:
            fcntl.flock(_held_locks[0], fcntl.LOCK_EX)
            yield
        finally:
            os.close(_held_locks.pop())


_LOCK_DIRECTORY = Path(_numba_caching.FunctionCache(jit_inline).cache_path)
_held_locks: list[int] = []
