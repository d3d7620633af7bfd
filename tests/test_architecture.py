"""Imports flow one way, the heavy frameworks stay in their packages, and docs/architecture.md says so."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import tlbench
from tlbench.methods.source_hashing import CORE_PATTERNS

PACKAGE = Path(tlbench.__file__).parent
ARCHITECTURE = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
# The first column of the page's table of layers, from the lowest to the highest.
LAYERS = [
    [path.rstrip("/").removesuffix(".py").replace("/", ".") for path in re.findall("`(.*?)`", cell)]
    for cell in re.findall(r"^\| (`.*?) \|", ARCHITECTURE.split("\n## ")[0], re.MULTILINE)
]
FRAMEWORK_PACKAGES = {
    "mlflow": "tracking",
    "optuna": "model_selection",
    "dask": "execution",
    "distributed": "execution",
    "typer": "cli",
}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.stem.startswith("__")
}


def list_imports(module, include_annotations=True):
    """List the dotted names that a module imports anywhere, within functions too."""
    names = []
    nodes = [ast.parse(MODULES[module].read_text(encoding="utf-8"))]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif include_annotations or not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            nodes += ast.iter_child_nodes(node)
    return names


def list_dependencies(module, include_annotations=True):
    names = [
        name.removeprefix("tlbench.")
        for name in list_imports(module, include_annotations)
        if name.startswith("tlbench.")
    ]
    return {name if name in MODULES else name.rpartition(".")[0] for name in names} & MODULES.keys()


def get_layer(module):
    """Return the index of the layer with the longest matching prefix."""
    matches = {
        name: index for index, names in enumerate(LAYERS) for name in names if f"{module}.".startswith(f"{name}.")
    }
    return matches[max(matches, key=len)]


def test_modules_import_only_from_their_own_layer_and_below():
    violations = [
        (module, dependency)
        for module in MODULES
        for dependency in list_dependencies(module, include_annotations=False)
        if get_layer(dependency) > get_layer(module)
    ]
    assert len(MODULES) > 200
    assert not violations


def test_imports_have_no_cycle():
    graph = {module: list_dependencies(module) for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_each_framework_is_imported_by_one_package():
    for module in MODULES:
        package = module.partition(".")[0]
        for name in list_imports(module):
            assert FRAMEWORK_PACKAGES.get(name.partition(".")[0], package) == package, f"{module} imports {name}"


def test_identity_covers_every_module_that_evaluation_depends_on():
    covered_paths = {path for pattern in CORE_PATTERNS for path in PACKAGE.glob(pattern)}
    covered = {module for module, path in MODULES.items() if path in covered_paths}
    assert {module for module in MODULES if module.startswith("evaluation.")} <= covered
    uncovered = {dependency for module in covered for dependency in list_dependencies(module)} - covered
    non_numerical = ("utils.", "exceptions", "rules", "plugins.hookspecs")
    assert not [module for module in uncovered if not module.startswith(non_numerical)]
    assert not [module for module in covered if module.startswith(("execution", "tracking", "reporting"))]


def test_files_that_the_architecture_page_names_exist():
    paths = re.findall(r"`([\w/]+\.(?:py|toml)|[\w/]+/)`", ARCHITECTURE)
    assert len(paths) > 40
    assert not [path for path in paths if not (PACKAGE / path).exists() and not (PACKAGE.parent / path).exists()]
