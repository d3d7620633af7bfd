"""The worker's side of a work item. A worker refuses to run code that differs from the driver's."""

import importlib
import os
import pickle
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from tlbench.evaluation.cross_validation import Work, WorkItem
from tlbench.exceptions import ClusterError
from tlbench.execution.executor import ItemOutput, run_item
from tlbench.methods.rows import Rows
from tlbench.methods.source_hashing import CORE_DIGEST, hash_package, is_importable

REINSTALL_HINT = "Install the same packages there as here, and restart it."

_imported_digests: dict[str, str] = {}  # The plugin packages that this process has run, as they were at the time.
_running_keys: list[str] = []


def get_process_name() -> str:
    """Return a name that is unique among the processes of a cluster."""
    return f"{platform.node()}:{os.getpid()}"


@dataclass(frozen=True)
class SerializedWork:
    """Pickled `Work`, which the scheduler can forward without having its plugins."""

    key: str
    content: bytes = field(compare=False, repr=False)
    core_digest: str
    package_digests: Mapping[str, str] = field(compare=False)
    driver_name: str


def check_code(core_digest: str, package_digests: Mapping[str, str]) -> None:
    """Raise ClusterError unless this process has the same tlbench and the same plugin packages."""
    importlib.invalidate_caches()
    if core_digest != CORE_DIGEST:
        raise ClusterError(f"A worker has another version of tlbench. {REINSTALL_HINT}")
    for package, digest in package_digests.items():
        if not is_importable(package):
            raise ClusterError(f"A worker cannot import {package}. {REINSTALL_HINT}")
        if hash_package(package) != digest:
            raise ClusterError(f"A worker has another version of {package}, or it was just edited. {REINSTALL_HINT}")


def _unload_stale_packages(package_digests: Mapping[str, str]) -> None:
    """Unload all plugin packages if one was edited since its import, as they may import each other."""
    if any(name in sys.modules and _imported_digests.get(name) != digest for name, digest in package_digests.items()):
        packages = {*_imported_digests, *package_digests}
        for module in [name for name in list(sys.modules) if name.partition(".")[0] in packages]:
            del sys.modules[module]
        _imported_digests.clear()
    _imported_digests.update(package_digests)


@lru_cache(maxsize=8)
def _deserialize_work(work: SerializedWork) -> Work:
    check_code(work.core_digest, work.package_digests)
    if work.driver_name != get_process_name():
        _unload_stale_packages(work.package_digests)
    return pickle.loads(work.content)


def run_remote_item(item: WorkItem, rows: Rows, work: SerializedWork) -> ItemOutput:
    """Run an item as a Dask task."""
    _running_keys.append(work.key)
    try:
        return run_item(_deserialize_work(work), item, rows)
    finally:
        _running_keys.remove(work.key)


def is_any_running(keys: set[str]) -> bool:
    """Return whether this worker is running an item of the work with one of these keys."""
    return not keys.isdisjoint(_running_keys)
