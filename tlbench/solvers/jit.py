"""Numba decorators with the compilation options that all solvers share."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Allow sums to be reordered, so that loops vectorise, but keep the semantics of infinities and NaNs.
_NUMBA_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}

# Numba compiles a separate specialisation for each literal argument, unless the caller casts it to its plain type.
to_int64: Callable[[int], int] = numba.int64
to_boolean: Callable[[bool], bool] = numba.boolean


def _compute_source_digest() -> str:
    """Hash the source files of this package, and the versions of Numba and Python."""
    paths = sorted(Path(__file__).parent.rglob("[!.]*.py"))
    sources = b"".join(path.read_bytes() for path in paths)
    versions = f"{numba.__version__} {sys.version_info[:2]}".encode()
    return hashlib.sha256(sources + versions).hexdigest()[:12]


_SOURCE_DIGEST = _compute_source_digest()


def compile_cached(function: Function) -> Function:
    """Compile a function that Python may call, and cache its machine code on disk where possible."""
    # Numba does not invalidate its cache when a callee in another file changes. It names the cache files after
    # __qualname__, so a digest of all sources in that name does.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    try:
        return numba.njit(cache=True, **_NUMBA_OPTIONS)(function)
    except RuntimeError:  # Neither the installation directory nor the user's cache directory is writable.
        return numba.njit(**_NUMBA_OPTIONS)(function)


def compile_internal(function: Function) -> Function:
    """Compile a function that only compiled code calls. Omitting the Python wrappers shortens compilation."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_NUMBA_OPTIONS)(function)


def compile_without_fastmath(function: Function) -> Function:
    """Compile like `compile_internal`, but preserve the order of floating-point operations."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath=False)(function)


def is_cached(function: Any) -> bool:
    """Return whether the machine code of a `compile_cached` function is on disk."""
    cache_directory = function.stats.cache_path
    return cache_directory is not None and any(Path(cache_directory).glob(f"*.{function.__qualname__}-*.nbi"))
