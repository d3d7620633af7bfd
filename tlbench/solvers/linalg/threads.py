"""Control of BLAS threads. On small matrices, NumPy's and SciPy's thread pools contend for milliseconds a call."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, reduce
from operator import iadd
from pathlib import Path

import numpy as np
import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded before ThreadpoolController scans the libraries.
from threadpoolctl import ThreadpoolController

from tlbench.utils.arrays import Array

_MAX_SINGLE_THREAD_ORDER = 1000  # BLAS threads do not speed up square matrices of up to this order.
_MAX_SINGLE_THREAD_ENTRIES = 500_000  # For a larger X, threaded products save more time than contention costs.
_MAX_SERIAL_BLOCKS = 8  # Up to this block count, starting a thread pool costs more than it saves.


@cache
def get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def map_blocks(function: Callable[[slice], Array], blocks: Sequence[slice], row_count: int) -> Iterator[Array]:
    """Yield `function(block)` for each block in order. The caller must check the results for overflow.

    BLAS parallelises a product with a small `row_count` poorly, so each thread then processes entire blocks.
    """

    def call_without_warnings(block: slice) -> Array:
        with np.errstate(all="ignore"):
            return function(block)

    if row_count <= _MAX_SINGLE_THREAD_ORDER and len(blocks) > _MAX_SERIAL_BLOCKS:
        blas = get_threadpool_controller().select(user_api="blas")
        thread_count = max((library["num_threads"] for library in blas.info()), default=1)
        if thread_count > 1:
            with blas.limit(limits=1), ThreadPoolExecutor(thread_count) as executor:
                yield from executor.map(call_without_warnings, blocks)
            return
    yield from map(call_without_warnings, blocks)


def sum_blocks(function: Callable[[slice], Array], blocks: Sequence[slice], row_count: int) -> Array:
    """Sum the results of `map_blocks` in double precision."""
    return reduce(iadd, map_blocks(lambda block: function(block).astype(float, copy=False), blocks, row_count))


def limit_blas_threads(X: Array, matrix_order: int) -> AbstractContextManager[object]:
    """Limit BLAS threads for products of X followed by work on square matrices of order `matrix_order`.

    BLAS gets one thread if both are small.
    """
    if matrix_order > _MAX_SINGLE_THREAD_ORDER:
        return nullcontext()
    controller = get_threadpool_controller()
    if X.size > _MAX_SINGLE_THREAD_ENTRIES:
        # NumPy computes the products, so limit only a separate BLAS that SciPy may bundle.
        scipy_paths = [library["filepath"] for library in controller.info() if _is_scipy_library(library["filepath"])]
        return controller.select(filepath=scipy_paths).limit(limits=1)
    return controller.limit(limits=1, user_api="blas")


def _is_scipy_library(path: str) -> bool:
    return any(directory.startswith("scipy") for directory in Path(path).parent.parts[-2:])
