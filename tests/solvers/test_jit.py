"""Invalidation of the cache of compiled functions."""

import shutil
import subprocess
import sys

import pytest

from tlbench.solvers import jit

pytestmark = pytest.mark.slow

CALLEE_SOURCE = """
from jit import compile_internal
@compile_internal
def divide(x):
    return 6 / x
"""
CALLER_SOURCE = """
from callee import divide
from jit import compile_cached
@compile_cached
def call_divide(x):
    return divide(x)
"""
SCRIPT = """
from caller import call_divide
from jit import is_cached
print(is_cached(call_divide), call_divide(0.0), len(call_divide.stats.cache_hits))
"""


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected_result"),
    [("callee.py", "6 /", "-6 /", "-inf"), ("jit.py", "njit(", "njit( ", "inf")],
)
def test_edit_to_another_file_invalidates_cache(tmp_path, file_name, old_text, new_text, expected_result):
    def run_script():
        return subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True).split()

    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "callee.py").write_text(CALLEE_SOURCE)
    (tmp_path / "caller.py").write_text(CALLER_SOURCE)
    assert run_script() == ["False", "inf", "0"]
    assert run_script() == ["True", "inf", "1"]
    edited_path = tmp_path / file_name
    edited_path.write_text(edited_path.read_text().replace(old_text, new_text))
    assert run_script() == ["False", expected_result, "0"]
