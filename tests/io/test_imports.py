"""The import graph of tlbench.io, including function-level imports."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tlbench.io

IO_DIRECTORY = Path(tlbench.io.__file__).parent


def iter_imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("depth", [1, 2], ids=["subpackages", "modules"])
def test_import_graph_is_acyclic(depth):
    graph = {}
    for path in IO_DIRECTORY.rglob("*.py"):
        importer = path.relative_to(IO_DIRECTORY).with_suffix("").parts[:depth]
        dependencies = graph.setdefault(importer, set())
        for name in iter_imported_names(path):
            if name.startswith("tlbench.io."):
                parts = name.split(".")[2:]
                is_subpackage = (IO_DIRECTORY / parts[0]).is_dir()
                dependencies.add(tuple(parts[:depth] if is_subpackage else parts[:1]))
        dependencies.discard(importer)
    assert any(graph.values())
    TopologicalSorter(graph).prepare()  # Raises CycleError, which names the cycle.
