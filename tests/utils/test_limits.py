"""Memory limits that a container or a batch system sets."""

import subprocess
import sys

import pytest

from tlbench import InputError
from tlbench.utils import limits


@pytest.mark.parametrize(
    ("membership", "limit_files"),
    [
        ("0::/job/step", {"job/memory.max": 500, "job/step/memory.max": "max", "other/memory.max": 1}),
        ("0::/job", {"job/memory.max": 900, "job/memory.high": 500, "job/memory.low": 1}),
        ("4:memory:/job/step\n1:cpu:/other", {"memory/job/memory.limit_in_bytes": 500, "other/memory.max": 1}),
        ("4:memory:/the/host's/name", {"memory/memory.limit_in_bytes": 500}),
    ],
)
def test_limits_of_cgroup_and_ancestors_are_read(tmp_path, membership, limit_files):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in limit_files.items()}
    contents["proc/self/cgroup"] = membership
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert min(limits.read_cgroup_limits(tmp_path)) == 500


def test_resident_memory_counts_against_cgroup_limit(monkeypatch, request):
    monkeypatch.setattr(limits, "read_cgroup_limits", lambda: [10**7])
    limits.get_total_memory.cache_clear()
    request.addfinalizer(limits.get_total_memory.cache_clear)
    assert limits.get_total_memory() == 10**7
    with pytest.raises(InputError, match=r"but 0\.0 GB is free"):
        limits.check_memory("The matrix", 10**6, "")


def test_rlimit_rss_is_enforced_without_importing_dask():
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_RSS, (300_000_000, 400_000_000))
from tlbench.utils import limits
limits.check_memory("The small matrix", 1e8, "")
print(limits.get_total_memory(), "distributed" in sys.modules)
limits.check_memory("The large matrix", 3e8, "")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["300000000", "False"]
    assert "The large matrix needs about 0.3 GB" in result.stderr
