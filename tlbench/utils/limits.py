"""The documented limits on a job's size, which are checked before any large allocation."""

from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

import psutil

from tlbench.exceptions import InputError

MAX_ROWS = 200_000  # in a dataset
MAX_KERNEL_ROWS = 20_000  # for a method that forms rows × rows matrices
MAX_REFERENCE_RANK = 10_000  # the minimum of a reference's row and feature counts
MAX_FEATURES = 10_000_000
MAX_GRID_VOXELS = 200_000_000  # in one volume, including those outside the brain
MAX_TEXT_BYTES = 2_000_000_000
MAX_REGIONS = 10_000  # in an atlas
MAX_SPHERE_VOXELS = 20_000  # in a searchlight
MAX_TRIALS = 200_000  # in one fold's search
MAX_FOLDS = 100_000  # repeats × folds
MAX_INNER_SPLITS = 1_000
MAX_PERMUTATIONS = 100_000
_CGROUP_LIMIT_FILES = ("memory.limit_in_bytes", "memory.max", "memory.high")


def check_count(description: str, count: int, limit: int) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `description` is the plural of what is counted."""
    if count > limit:
        raise InputError(f"Too many {description}: {count:,}, and the limit is {limit:,}.")


def read_cgroup_limits(root: Path = Path("/")) -> list[int]:
    """Read the memory limits in bytes of this process's cgroups and of their ancestors, where Slurm sets them."""
    memory_limits = []
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, cgroup_name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):  # cgroup v2 lists no controllers.
            continue
        hierarchy_root = root / "sys/fs/cgroup" / controllers
        cgroup_path = Path(cgroup_name.lstrip("/"))
        for directory, file_name in product([cgroup_path, *cgroup_path.parents], _CGROUP_LIMIT_FILES):
            with suppress(OSError, ValueError):  # The file does not exist, or contains "max".
                memory_limits.append(int((hierarchy_root / directory / file_name).read_text()))
    return memory_limits


@cache
def get_total_memory() -> int:
    """Return the bytes that this process may use: the minimum of physical memory, cgroup limits and RLIMIT_RSS."""
    memory_limits = [psutil.virtual_memory().total]
    with suppress(ImportError, OSError):  # Windows has neither limit, and macOS has no cgroups.
        import resource

        memory_limits.append(resource.getrlimit(resource.RLIMIT_RSS)[0])
        memory_limits.extend(read_cgroup_limits())
    return min(limit for limit in memory_limits if limit > 0)


@cache
def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    import joblib

    return joblib.cpu_count()


def get_free_memory() -> int:
    """Return the bytes that this process can still allocate."""
    remaining_quota = max(get_total_memory() - psutil.Process().memory_info().rss, 0)
    return min(psutil.virtual_memory().available, remaining_quota)


def check_memory(description: str, required_bytes: float, hint: str) -> None:
    """Raise `InputError` if `required_bytes` exceeds the free memory. The message ends with `hint`."""
    free_bytes = get_free_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"{description} needs about {required_bytes / 1e9:,.1f} GB, but {free_bytes / 1e9:.1f} GB is free. {hint}"
        )


def check_matrix(name: str, row_count: int, feature_count: int, itemsize: int = 4) -> None:
    """Raise `InputError` if a feature matrix exceeds the size limits or the free memory."""
    check_count(f"rows in {name}", row_count, MAX_ROWS)
    check_count(f"features in {name}", feature_count, MAX_FEATURES)
    required_bytes = row_count * feature_count * itemsize
    check_memory(f"{name} ({row_count:,} × {feature_count:,})", required_bytes, "Use a mask, or fewer rows.")
