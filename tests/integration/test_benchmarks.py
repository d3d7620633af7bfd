"""The benchmarks take hours and need other packages, so they are checked statically and at a small size."""

import ast
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from benchmarks import search
from benchmarks.inputs import make_samples, simulate_gaussian

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted((ROOT / "benchmarks").glob("*.py"))
# The benchmarks' names for modules and objects of tlbench.
PROJECT_VARIABLES = {"tlbench", "paper", "simulated", "sweep", "design", "fold", "space", "regions", "final_fit"}
NUMPY_ATTRIBUTES = set(dir(np.ndarray))


def find_defined_names(script):
    nodes = list(ast.walk(ast.parse(script.read_text(encoding="utf-8"))))
    definitions = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    return definitions | {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def test_imported_project_names_exist():
    assert SCRIPTS
    for script in SCRIPTS:
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.ImportFrom):
                continue
            package, _, module = node.module.partition(".")
            imported_names = {alias.name for alias in node.names}
            if package == "benchmarks" and module:
                assert imported_names <= find_defined_names(script.with_stem(module)), script.name
            elif package == "tlbench":
                assert all(hasattr(import_module(node.module), name) for name in imported_names), script.name


def get_root_name(node):
    while isinstance(node, ast.Attribute):
        node = node.value
    return getattr(node, "id", None)


def test_attributes_of_project_objects_are_defined():
    defined_names = set(NUMPY_ATTRIBUTES)
    for path in [*(ROOT / "tlbench").rglob("*.py"), ROOT / "benchmarks/calibration.py"]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined_names.add(node.name)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                defined_names.add(node.attr)
            if isinstance(node, ast.Module | ast.ClassDef):
                for statement in node.body:
                    if isinstance(statement, ast.AnnAssign):
                        defined_names.add(ast.unparse(statement.target))
                    elif isinstance(statement, ast.Assign):
                        defined_names.update(map(ast.unparse, statement.targets))
    for script in SCRIPTS:
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and get_root_name(node) in PROJECT_VARIABLES:
                assert node.attr in defined_names, f"{script.name}:{node.lineno}: {ast.unparse(node)}"


@pytest.mark.parametrize("method", ["disvm", "centered-svm", "anova-svm"])
def test_search_section_agrees_with_expert_baseline(method, monkeypatch, capsys):
    small_input = simulate_gaussian(make_samples(6, "AB"), 40, 0.3, seed=0)
    monkeypatch.setitem(search.INPUTS, "unequal", lambda: small_input)
    monkeypatch.setattr(search, "FOLD_COUNT", 2)
    monkeypatch.setattr(search, "SPLIT_COUNT", 1)
    search.run_section(inputs=["unequal"], methods=[method])
    assert capsys.readouterr().out.endswith("| 100.0% |\n")
