"""The identity of a result, which decides whether a stored run is reused."""

import importlib
import json
import re
import sys
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pytest
from optuna.distributions import IntDistribution
from sklearn.neighbors import KNeighborsClassifier

import tlbench
from tests.helpers import make_data, plan_sweep, save_npz
from tlbench import SweepsFailed
from tlbench.exceptions import StorageError
from tlbench.methods.identity import compute_identity
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.run_reader import RunReader

PLUGIN = """
import tlbench

class ScaledKernel(tlbench.KernelMethod):
    name = "mine"
    def fit(self, rows, labels):
        return lambda new_rows: 1 * new_rows.X @ rows.X.T

@tlbench.hookimpl
def tlbench_methods():
    return [ScaledKernel()]
"""


def get_identity(data=None, *arguments, **options):
    return plan_sweep(data or make_data(), *arguments, **options).metadata.identity


def test_data_and_settings_change_identity():
    data, edited, relabelled, regrouped = (make_data() for _ in range(4))
    edited.X[7, 7] = np.nextafter(edited.X[7, 7], 9)
    relabelled.samples.loc[[0, 2], "label"] = ["1", "0"]
    regrouped.samples.loc[0, "subject"] = "1"
    sites = [replace(data, samples=data.samples.assign(site=np.arange(80) // 4 % count)) for count in (5, 10)]
    changes = [
        {"seed": 1},
        {"repeats": 2},
        {"folds": 4},
        {"inner_splits": 3},
        {"protocol": "sample"},
        {"search": "grid"},
    ]
    changes += [
        {"preprocess": "none"},
        {"set": {"C": 1}},
        {"set": {"C": [1, 2]}},
        {"set": {"C": [2, 1]}},
        {"permutations": 1},
    ]
    identities = [
        *map(get_identity, (data, edited, relabelled, regrouped)),
        *(get_identity(**change) for change in changes),
        *(get_identity(site_data, group_by="site") for site_data in sites),
        *(get_identity(site_data, preprocess="zscore", zscore_by="site") for site_data in sites),
    ]
    assert len(set(identities)) == len(identities)


def test_equivalent_spellings_have_same_identity():
    data = make_data(experiments="ABC")
    first = get_identity(data, "disvm", "A&B->C", set={"C": "1", "lam": "1e1"})
    assert first == get_identity(data, "disvm", "B & A → C", set={"lam": 10.0, "C": 1}, protocol="subject")


def test_notebook_method_is_identified_by_code():
    def identify_notebook_method(factor, helper="X"):
        namespace = {"__name__": "__main__", "factor": factor}
        exec(
            PLUGIN.replace("1 * new_rows.X", "factor * helper(new_rows.X)") + f"\ndef helper(X): return {helper}",
            namespace,
        )
        return get_identity(None, namespace["ScaledKernel"]())

    assert identify_notebook_method(1) == identify_notebook_method(1)
    assert len({identify_notebook_method(1), identify_notebook_method(2), identify_notebook_method(1, "-X")}) == 3


def test_editing_imported_helper_changes_identity(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def identify_with_helper(source):
        (tmp_path / "my_helper.py").write_text(source)
        namespace = {"__name__": "__main__"}
        exec("import my_helper" + PLUGIN.replace("1 *", "my_helper.factor *"), namespace)
        return get_identity(None, namespace["ScaledKernel"]())

    assert identify_with_helper("factor = 1") != identify_with_helper("factor = 2")


@pytest.mark.slow
def test_reordered_methods_are_reused_and_edits_are_recomputed(cli, working_directory):
    data = make_data()
    save_npz(working_directory / "toy.npz", data)
    (working_directory / "mine.py").write_text(PLUGIN)

    def run_sweep(*methods):
        options = "sweep --plugin mine.py --dataset toy.npz --task A->B --repeats 1 --inner-splits 2 --json"
        results = json.loads(cli(*options.split(), *(f"--method={name}" for name in methods)).stdout)
        return {result["method"]: result["run_id"] for result in results}

    first = run_sweep("mine", "svm")
    assert run_sweep("svm", "mine") == first
    (working_directory / "mine.py").write_text(PLUGIN.replace("1 *", "2 *"))
    second = run_sweep("mine", "svm")
    assert (second["svm"] == first["svm"], second["mine"] == first["mine"]) == (True, False)
    data.X[0, 0] += 1e-6
    save_npz(working_directory / "toy.npz", data)
    assert run_sweep("svm")["svm"] != first["svm"]


@pytest.mark.slow
def test_deleted_run_or_experiment_is_recomputed(sweep):
    def run_sweep():
        return sweep(make_data(), "svm", "A->B")[0]

    first = run_sweep()
    experiment_client = ExperimentClient()
    assert run_sweep().reused
    experiment_client.mlflow_client.delete_run(first.run_id)
    assert not run_sweep().reused
    experiment_client.mlflow_client.delete_experiment(experiment_client.experiment.experiment_id)
    assert not run_sweep().reused
    assert tlbench.compare()["A->B"]["svm"] == first.accuracy


@pytest.mark.slow
def test_failed_sweep_is_retried_in_same_run(sweep, working_directory):
    flag = working_directory / "works"

    class Flaky(tlbench.KernelMethod):
        name = "flaky"

        def fit(self, rows, labels):
            flag.read_text()
            return lambda new_rows: new_rows.X @ rows.X.T

    with pytest.raises(SweepsFailed, match="flaky failed on A->B: FileNotFoundError"):
        sweep(make_data(), Flaky(), "A->B")
    (failed,) = ExperimentClient().find_runs(kind="sweep")
    assert failed.info.status == "FAILED"
    flag.touch()
    assert sweep(make_data(), Flaky(), "A->B")[0].run_id == failed.info.run_id


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


@pytest.mark.parametrize(
    "make_value",
    [
        lambda i: range(1, 3 + i),
        lambda i: IntDistribution(1, 3 + i),
        lambda i: np.zeros(6).reshape(2 + i, -1),
        lambda i: np.array([[i], None], object),
        lambda i: np.random.default_rng(i),
        lambda i: partial(np.clip, a_min=i),
        lambda i: lambda: i,
        lambda i: {i},
        lambda i: (1, True)[i],
        lambda i: slice(i),
        lambda i: Path(str(i)),
        lambda i: re.compile(str(i)),
        lambda i: Slotted(i).__init__,
        Decimal,
        Slotted,
    ],
)
def test_state_of_any_type_changes_identity(make_value):
    assert compute_identity(make_value(0)) == compute_identity(make_value(0)) != compute_identity(make_value(1))


def test_wrapped_estimator_grid_changes_identity():
    def identify_with_grid(grid):
        return get_identity(None, tlbench.SklearnClassifier("k", KNeighborsClassifier(), {"n_neighbors": grid}))

    assert identify_with_grid(range(1, 3)) == identify_with_grid(range(1, 3)) != identify_with_grid(range(25, 28))


def test_column_read_only_by_step_changes_identity():
    data = make_data()
    sessions = [replace(data, samples=data.samples.assign(session=np.arange(80) // size)) for size in (4, 8)]
    assert len({get_identity(variant, "center+svm", set={"center.by": "session"}) for variant in sessions}) == 2


SIGNED_PLUGIN = """
import tlbench
{module_import}

class Signed(tlbench.ClassifierMethod):
    name = "signed"
    def fit(self, rows, labels):
        {local_import}
        direction = (2 * labels.y - 1) @ rows.X[labels.mask]
        return lambda new_rows: {sign} * new_rows.X @ direction
"""


@pytest.mark.parametrize(
    ("module_import", "local_import", "sign", "importable"),
    [
        ("import lab_tools", "", "lab_tools.sign()", False),
        ("from lab_tools import sign", "", "sign()", True),
        ("", "import lab_tools", "lab_tools.sign()", False),
    ],
)
@pytest.mark.slow
def test_running_cluster_reimports_edited_helper(
    working_directory, monkeypatch, module_import, local_import, sign, importable
):
    monkeypatch.syspath_prepend(working_directory)
    source = SIGNED_PLUGIN.format(module_import=module_import, local_import=local_import, sign=sign)
    (working_directory / "lab_plugin.py").write_text(source)
    (working_directory / "lab_tools.py").write_text("from lab_constants import SIGN\ndef sign(): return SIGN")

    def compute_accuracy(value, **execution_options):
        (working_directory / "lab_constants.py").write_text(f"SIGN = {value}")
        for name in ("lab_constants", "lab_tools", "lab_plugin"):
            importlib.reload(importlib.import_module(name))
        namespace = {"__name__": "__main__"}
        exec(source, namespace)
        method = (vars(sys.modules["lab_plugin"]) if importable else namespace)["Signed"]()
        return tlbench.sweep(make_data(), method, "A->B", repeats=1, **execution_options)[0].accuracy

    try:
        with tlbench.local_cluster(1) as cluster:
            accuracy = compute_accuracy(1, scheduler=cluster)
            inverted_accuracy = compute_accuracy(-1, scheduler=cluster)
        assert accuracy == 1 - inverted_accuracy > 0.8
        assert compute_accuracy(-2.0, workers=0) == inverted_accuracy
    finally:
        for name in ("lab_constants", "lab_tools", "lab_plugin"):
            del sys.modules[name]


@pytest.mark.slow
def test_compare_separates_code_versions_and_shows_last_returned(sweep, cli):
    def run_sweep(sign, tasks):
        namespace = {"__name__": "__main__"}
        exec(SIGNED_PLUGIN.format(module_import="", local_import="", sign=sign), namespace)
        return sweep(make_data(), namespace["Signed"](), tasks)[0]

    first = run_sweep(1, "A->B")
    second = run_sweep(-1, ["A->B", "B->A"])
    repeated = run_sweep(1, "A->B")
    assert (repeated.reused, repeated.run_id) == (True, first.run_id)
    table = tlbench.compare()
    assert table["A->B"]["signed"] == first.accuracy != second.accuracy
    assert np.isnan(table["B->A"]["signed"])
    assert "signed (earlier code " in cli("compare").stdout


@pytest.mark.parametrize(
    "corrupt_text",
    [lambda text: "".join(text.splitlines(True)[:-8]), lambda text: text[:-3], lambda text: text.replace(",1,", ",0,")],
)
@pytest.mark.parametrize("table", ["predictions", "folds"])
@pytest.mark.slow
def test_corrupted_table_is_rejected_and_recomputed(sweep, working_directory, table, corrupt_text):
    (first,) = sweep(make_data(), "svm", "A->B", repeats=2)
    (file,) = working_directory.rglob(f"{first.run_id}/artifacts/{table}.csv")
    file.write_text(corrupt_text(file.read_text()))
    with pytest.raises(StorageError, match=f"{table}.csv of svm A->B .* was cut short or changed"):
        RunReader.list_finished(ExperimentClient())[0].read_table(table)
    assert not sweep(make_data(), "svm", "A->B", repeats=2)[0].reused
    assert len(tlbench.comparisons()[0].intervals)


def test_fit_rejects_unused_settings(working_directory):
    with pytest.raises(tlbench.InputError, match="takes no permutations"):
        tlbench.fit(make_data(), "svm", "A->B", permutations=100)


DOCUMENTED_PLUGIN = """
{docstring}
import tlbench
{comment}

class Documented(tlbench.KernelMethod):
    {docstring}
    name = "documented"
    factor: float = 1.0
    {docstring}

    @cached_property
    def exponent(self):
        {docstring}
        return 1

    def fit(self, rows, labels):
        {docstring}
        {comment}
        class Kernel:
            {docstring}
            offset = 0
            {docstring}

            def __call__(self, new_rows):
                {docstring}
                if new_rows is None:
                    return None
                return {sign}new_rows.X @ rows.X.T

        return Kernel()
"""


def format_documented_plugin(text, sign=""):
    docstring = repr(text) if text else ""
    comment = f"# {text}\n" * 300 if text else ""
    return DOCUMENTED_PLUGIN.format(docstring=docstring, comment=comment, sign=sign)


def define_class(source, class_name):
    namespace = {"__name__": "__main__", "cached_property": cached_property}
    exec(source, namespace)
    return namespace[class_name]


def test_comments_and_docstrings_of_in_memory_code_do_not_change_identity():
    def identify_variant(text, sign=""):
        return compute_identity(define_class(format_documented_plugin(text, sign), "Documented")())

    assert identify_variant("") == identify_variant("First.") == identify_variant("Second.")
    assert identify_variant("First.") != identify_variant("First.", sign="-")


def test_comments_and_docstrings_of_plugin_module_do_not_change_identity(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def identify_variant(text, sign=""):
        source = "from functools import cached_property" + format_documented_plugin(text, sign)
        (tmp_path / "documented_plugin.py").write_text(source)
        importlib.invalidate_caches()
        try:
            return compute_identity(importlib.import_module("documented_plugin").Documented())
        finally:
            del sys.modules["documented_plugin"]

    assert list(identify_variant("").sources) == ["documented_plugin"]
    assert identify_variant("") == identify_variant("First.") != identify_variant("First.", sign="-")


@pytest.mark.parametrize(
    ("first_body", "second_body"),
    [
        ("return 'first'", "return 'second'"),
        ("if x:\n  g()\n h()", "if x:\n  g()\n  h()"),
        ("try:\n  g()\n  h()\n except: pass", "g()\n try:\n  h()\n except: pass"),
        ("return g(a=x)", "return g(b=x)"),
        ("return x < 1", "return x > 1"),
    ],
)
def test_constants_and_control_flow_change_identity(first_body, second_body):
    def identify_function(body):
        namespace = {"__name__": "__main__"}
        exec(f"def function(x):\n {body}", namespace)
        return compute_identity(namespace["function"])

    assert identify_function(first_body) != identify_function(second_body)


def test_lazily_added_class_metadata_does_not_change_identity():
    method_class = define_class(format_documented_plugin(""), "Documented")
    expected = compute_identity(method_class())
    assert method_class.__annotations__ == {"factor": float}  # Python 3.14 caches the result in the class.
    assert compute_identity(method_class()) == expected

    # Simulate what Python 3.13 and 3.14 add.
    method_class.__annotations_cache__ = {"factor": float}
    method_class.__annotate_func__ = lambda format: {"factor": float}
    method_class.__static_attributes__ = ("first", "second")
    method_class.__firstlineno__ = 1000
    assert compute_identity(method_class()) == expected
