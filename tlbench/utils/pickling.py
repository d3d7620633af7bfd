"""Pickling of methods and samplers, for workers and for deep copies. Only pickles from this process are loaded."""

import io
import threading
from typing import Any

import cloudpickle


def _create_lock(is_reentrant: bool) -> object:
    return threading.RLock() if is_reentrant else threading.Lock()


class _LockReplacingPickler(cloudpickle.Pickler):
    """A pickler that also accepts locks, which some Optuna samplers contain."""

    def reducer_override(self, value: Any) -> Any:
        """Reduce a lock to a call that creates a new lock of the same type."""
        for is_reentrant in (False, True):
            if type(value) is type(_create_lock(is_reentrant)):
                return _create_lock, (is_reentrant,)
        return super().reducer_override(value)


def serialize(value: object) -> bytes:
    buffer = io.BytesIO()
    _LockReplacingPickler(buffer).dump(value)
    return buffer.getvalue()
