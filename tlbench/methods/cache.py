"""The size-bounded cache through which the folds of a task share intermediate results."""

import threading
from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

Value = TypeVar("Value")

_OBJECT_OVERHEAD_BYTES = 1000
_LOCK = threading.Lock()


class ResultCache:
    """A thread-safe LRU cache with one or two pools, whose capacities are in bytes.

    Values of at least `kernel_bytes` go to the last pool, and smaller ones to the first.
    """

    def __init__(self, capacities: list[float]) -> None:
        self._pools: list[LRUCache] = [LRUCache(capacity, getsizeof=_estimate_bytes) for capacity in capacities]

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value], kernel_bytes: int) -> Value:
        """Return the value of `key`. On a miss, call `compute` outside the lock, and store the result if it fits."""
        with _LOCK:
            for pool in self._pools:
                if key in pool:
                    return pool[key]
        value = compute()
        byte_count = _estimate_bytes(value)
        pool = self._pools[-1] if byte_count >= kernel_bytes else self._pools[0]
        if byte_count <= pool.maxsize:
            with _LOCK:
                pool[key] = value
        return value


def _estimate_bytes(value: object, max_depth: int = 3) -> int:
    """Estimate the size of `value` from the arrays in its items or attributes."""
    if isinstance(value, np.ndarray):
        return value.nbytes + _OBJECT_OVERHEAD_BYTES
    if max_depth == 0:
        return 0
    members = value if isinstance(value, tuple | list) else getattr(value, "__dict__", {}).values()
    return _OBJECT_OVERHEAD_BYTES + sum(_estimate_bytes(member, max_depth - 1) for member in members)
