from pathlib import Path

import pytest

from tlbench.methods import source_hashing
from tlbench.methods.source_hashing import CORE_DIGEST, compute_core_digest, hash_package, hash_packages, hash_source

SOURCE = """
import os.path
from . import sibling

@decorate
class Example(Base, flag=True):
    size: int = 1

    async def run(self, first, /, *rest, second=None, third, **options) -> "Result":
        del rest[1:, ::2]
        return f"{first!r:>{second}} {third=} {options:.2f}" "é\\U0001fae8" f"", {**options, None: b"", 0: ...}
"""


def test_digest_is_independent_of_python_version():
    assert hash_source(SOURCE.encode()) == "e1e40f8c4124ec5d"


@pytest.mark.parametrize(
    "variant",
    [
        'def scale(x):\n    """Double `x`."""\n    return x * 2\n',
        '"""Module."""\n# Comment\ndef scale(x):  # Comment\n\n    return (\n  x*2\n)\n"""Attribute."""\n',
        "def scale(x):\r\n    return x * 2\r\n",
    ],
)
def test_comments_docstrings_and_formatting_do_not_change_digest(variant):
    assert hash_source(variant.encode()) == hash_source(b"def scale(x):\n    return x * 2\n")


def test_code_changes_digest():
    sources = [
        *("x = 1", "x = 1.0", "x = True", "x = '1'", "x = '# 1'", "x = '# 2'", "x = None", "x = ''", "x = []", "y = 1"),
        *("x[1:]", "x[:1]", "f('text')", "f()", "x = f'{y}'", "x = f'{y!r}'", "x = f'{y} '"),
        *("if x:\n a()\n b()", "if x:\n a()\nb()", "if x:\n pass\nelse:\n a()", "if x:\n a()"),
        *("def f(*, a=1, b): g()", "def f(*, a, b=1): g()", "invalid syntax (", "invalid syntax ["),
    ]
    assert len({hash_source(source.encode()) for source in sources}) == len(sources)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("relative_path", "is_core"),
    [
        ("config.py", True),
        ("datasets/module.py", True),
        *((f"{name}/nested/module.py", True) for name in ("evaluation", "methods", "metrics", "model_selection")),
        ("solvers/nested/module.py", True),
        ("reporting/module.py", False),
        ("datasets/builtin/module.py", False),
    ],
)
def test_core_digest_changes_only_with_core_code(tmp_path, relative_path, is_core):
    def compute_digest(source):
        write_file(tmp_path / relative_path, source)
        return compute_core_digest(tmp_path, tmp_path / "cache.txt")

    original_digest = compute_digest("x = 1")
    assert compute_digest("x = 1  # Comment") == original_digest
    assert (compute_digest("x = 2") != original_digest) == is_core


def test_cached_core_digest_needs_no_parsing(tmp_path, monkeypatch):
    package_directory = Path(source_hashing.__file__).parents[1]
    assert compute_core_digest(package_directory, tmp_path / "cache.txt") == CORE_DIGEST
    monkeypatch.setattr(source_hashing, "hash_source", None)
    assert compute_core_digest(package_directory, tmp_path / "cache.txt") == CORE_DIGEST


def test_corrupt_or_unwritable_cache_is_ignored(tmp_path):
    write_file(tmp_path / "config.py", "x = 1")
    cache_path = tmp_path / "cache.txt"
    expected = compute_core_digest(tmp_path, cache_path)
    for content in (cache_path.read_bytes()[:-5], b"", b"\xff\xfe"):
        cache_path.write_bytes(content)
        assert compute_core_digest(tmp_path, cache_path) == expected
    assert compute_core_digest(tmp_path, tmp_path / "config.py" / "cache.txt") == expected


def test_user_packages_are_followed_through_imports(tmp_path, monkeypatch):
    write_file(tmp_path / "lab_plugin/__init__.py", "import numpy\nfrom .lab_unused import x\nimport lab_tools.scaling")
    write_file(tmp_path / "lab_tools/scaling.py", "def load():\n    from lab_constants import FACTOR")
    write_file(tmp_path / "lab_constants.py", "FACTOR = 2")
    write_file(tmp_path / "lab_unused.py", "x = 1")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(hash_packages(["lab_plugin"])) == ["lab_constants", "lab_plugin", "lab_tools"]


def test_duplicate_sys_path_entry_does_not_change_namespace_package_digest(tmp_path, monkeypatch):
    write_file(tmp_path / "lab_tools/scaling.py", "FACTOR = 2")
    monkeypatch.syspath_prepend(tmp_path)
    expected = hash_package("lab_tools")
    monkeypatch.syspath_prepend(tmp_path)
    assert hash_package("lab_tools") == expected
