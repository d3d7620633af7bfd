"""Digests of the source files behind a result: tlbench's core, plugins, and the modules that plugins import.

A digest covers a file's syntax tree, so it ignores comments, docstrings and formatting. It is the same on every
supported Python version and platform, because the driver and its workers compare digests.
"""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import Any, NamedTuple

from tlbench.utils.cache import get_cache_directory

DIGEST_LENGTH = 16

# All code that determines a result's numbers. Code that only reads files, schedules work or reports is excluded.
CORE_PATTERNS = (
    "config.py",
    "datasets/*.py",
    "evaluation/**/*.py",
    "methods/**/*.py",
    "metrics/**/*.py",
    "model_selection/**/*.py",
    "solvers/**/*.py",
)
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_INSTALL_DIRECTORY_NAMES = frozenset({"site-packages", "dist-packages"})


class _SourceSummary(NamedTuple):
    digest: str
    imported_packages: frozenset[str]


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def hash_source(source: bytes) -> str:
    """Return the digest of one file's source code."""
    return _summarize_source(source).digest


@lru_cache(maxsize=4096)
def _summarize_source(source: bytes) -> _SourceSummary:
    tokens: list[str] = []
    imported_packages: set[str] = set()
    try:
        _serialize_node(ast.parse(source), tokens, imported_packages)
    except (SyntaxError, ValueError, RecursionError):  # An extension module, or a file that is never imported.
        return _SourceSummary(_hash_bytes(source.replace(b"\r\n", b"\n")), frozenset())
    return _SourceSummary(_hash_bytes(" ".join(tokens).encode()), frozenset(imported_packages))


def _serialize_node(node: ast.AST, tokens: list[str], imported_packages: set[str]) -> None:
    """Append a canonical form of `node` to `tokens`, and collect its absolute imports.

    Unlike `ast.dump`, this form does not depend on the Python version. It omits empty fields, since new versions add
    fields, and uses `ascii`, since `repr` depends on the Unicode version.
    """
    if isinstance(node, ast.Constant):
        tokens.append(ascii(node.value))
        return
    if isinstance(node, ast.Import):
        imported_packages.update(_get_package_name(alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
        imported_packages.add(_get_package_name(node.module))

    tokens.append(f"{type(node).__name__}(")
    for field_name, value in ast.iter_fields(node):
        children = _drop_inert_nodes(node, value) if isinstance(value, list) else [value]
        if value is None or not children:
            continue
        tokens.append(f"{field_name}=")
        for child in children:
            if isinstance(child, ast.AST):
                _serialize_node(child, tokens, imported_packages)
            else:
                tokens.append(ascii(child))
    tokens.append(")")


def _drop_inert_nodes(parent: ast.AST, children: list[Any]) -> list[Any]:
    """Drop docstrings and `pass`, and the empty literals that some Python versions put into f-strings."""
    if isinstance(parent, ast.JoinedStr):
        return [child for child in children if not (isinstance(child, ast.Constant) and child.value == "")]
    return [child for child in children if not _is_inert_statement(child)]


def _is_inert_statement(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _combine_digests(digests: Mapping[str, str]) -> str:
    return _hash_bytes(ascii(sorted(digests.items())).encode())


def _hash_sources(sources: Mapping[str, bytes]) -> str:
    return _combine_digests({name: hash_source(source) for name, source in sources.items()})


def _read_sources(directory: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each file that matches one of `patterns`, by its path relative to `directory`."""
    paths = [path for pattern in patterns for path in directory.glob(pattern)]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def compute_core_digest(package_directory: Path, cache_path: Path) -> str:
    """Return the digest of the core files under `package_directory`.

    Every process needs it at start-up, where parsing would be slow. So the last result is stored in `cache_path`, if
    that is writable, under the digest of the files' raw bytes.
    """
    sources = _read_sources(package_directory, CORE_PATTERNS)
    cache_key = _combine_digests({name: _hash_bytes(source) for name, source in sources.items()})
    with suppress(OSError, ValueError):
        stored_key, stored_digest = cache_path.read_text(encoding="ascii").split()
        if stored_key == cache_key and len(stored_digest) == DIGEST_LENGTH:
            return stored_digest
    digest = _hash_sources(sources)
    temporary_path = cache_path.with_name(f"{cache_path.name}.{os.getpid()}")
    with suppress(OSError):
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_text(f"{cache_key} {digest}\n", encoding="ascii")
        temporary_path.replace(cache_path)
    return digest


def _get_cache_path() -> Path:
    """Return a path beside this module's bytecode or, for a read-only installation, in the user's cache."""
    directory = Path(cache_from_source(__file__)).parent
    if not os.access(directory if directory.exists() else directory.parent, os.W_OK):
        directory = get_cache_directory("source")
    return directory / "core_digest.txt"


def _get_package_name(module_name: str) -> str:
    return module_name.partition(".")[0]


def _find_package_paths(module_name: str) -> list[Path]:
    """Return the directories of the module's top-level package, or its single file. Empty if it is not importable."""
    package_name = _get_package_name(module_name)
    if package_name == "__main__":
        return []
    try:
        spec = find_spec(package_name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    locations = spec.submodule_search_locations or [spec.origin or ""]
    # A namespace package lists a directory once for each occurrence of its parent on `sys.path`.
    return list(dict.fromkeys(Path(location) for location in locations if location))


def is_importable(module_name: str) -> bool:
    """Return whether the module's top-level package can be imported."""
    return bool(_find_package_paths(module_name))


def is_third_party(module_name: str) -> bool:
    """Return whether a module belongs neither to tlbench nor to the standard library."""
    package_name = _get_package_name(module_name)
    return package_name != "tlbench" and package_name not in sys.stdlib_module_names


def is_user_module(module_name: str) -> bool:
    """Return whether a module is the user's editable code, as opposed to tlbench or an installed library."""
    if not is_third_party(module_name):
        return False
    return any(_INSTALL_DIRECTORY_NAMES.isdisjoint(path.parts) for path in _find_package_paths(module_name))


def _read_package_sources(package_name: str) -> dict[str, bytes]:
    sources = {}
    for index, path in enumerate(_find_package_paths(package_name)):
        path_sources = _read_sources(path, ["**/*.py"]) if path.is_dir() else {path.name: path.read_bytes()}
        sources.update({f"{index}/{name}": source for name, source in path_sources.items()})
    return sources


def hash_package(package_name: str) -> str:
    """Return the digest of a top-level package's source files."""
    return _hash_sources(_read_package_sources(package_name))


def hash_packages(module_names: Iterable[str]) -> dict[str, str]:
    """Return the digest of each module's package, and of every user package that these import, transitively."""
    pending_packages = [_get_package_name(name) for name in module_names]
    digests = {}
    while pending_packages:
        package_name = pending_packages.pop()
        if package_name in digests:
            continue
        sources = _read_package_sources(package_name)
        digests[package_name] = _hash_sources(sources)
        imported_packages = {
            name for source in sources.values() for name in _summarize_source(source).imported_packages
        }
        pending_packages += filter(is_user_module, imported_packages)
    return dict(sorted(digests.items()))


# Computed on import, so that it describes the code that this process runs even if the files are edited later.
CORE_DIGEST = compute_core_digest(_PACKAGE_DIRECTORY, _get_cache_path())
