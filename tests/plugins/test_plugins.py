import json
import logging
import re

import numpy as np
import pytest
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import tlbench
from tests.helpers import BUILT_IN, REGISTRY, compute_accuracy, make_data, save_npz
from tlbench import SklearnClassifier, SklearnTransformer, check_method
from tlbench.plugins.registry import Registry

RIDGE_PLUGIN = """
from sklearn.linear_model import RidgeClassifier
import tlbench

print("a plugin may print")

@tlbench.hookimpl
def tlbench_methods():
    return [tlbench.SklearnClassifier("NAME", RidgeClassifier(), {"alpha": [10, 1]})]
"""


@pytest.mark.parametrize("name", BUILT_IN)
def test_builtin_method_satisfies_contract(name):
    check_method(REGISTRY.methods[name], tolerance=1e-5)


@pytest.mark.parametrize(
    "method",
    [
        SklearnClassifier("logistic", LogisticRegression(tol=1e-8), {"C": [0.1, 10]}, inner_products=True),
        SklearnClassifier("neighbours", KNeighborsClassifier(), {"n_neighbors": [9, 3]}, inner_products=True),
        SklearnClassifier("bayes", GaussianNB()),
        SklearnTransformer("kpca", KernelPCA(8, kernel="rbf"), {"gamma": [0.1, 1]}, inner_products=True),
        SklearnTransformer("lda", LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.9)),
    ],
    ids=lambda method: method.name,
)
def test_wrapped_estimator_satisfies_contract_and_decodes(method):
    check_method(method)
    assert compute_accuracy(make_data(effect=0.8, offsets=0.3), method, inner_splits=2) > 0.9


class FaultyMethod(tlbench.ClassifierMethod):
    name = "faulty"
    inner_products = True

    def __init__(self, corrupt_scores):
        self.corrupt_scores = corrupt_scores

    def fit(self, rows, labels):
        means = np.stack([rows.X[labels.mask][labels.y == code].mean(axis=0) for code in np.unique(labels.y)])
        return lambda new_rows: self.corrupt_scores(new_rows.X @ means.T, rows, new_rows)


@pytest.mark.parametrize(
    ("check", "corrupt_scores"),
    [
        ("deterministic", lambda scores, rows, new_rows: scores + np.random.default_rng().random(scores.shape)),
        ("row order", lambda scores, rows, new_rows: scores * (1 + rows.subject[0])),
        ("label coding", lambda scores, rows, new_rows: scores + np.arange(scores.shape[1])),
        ("inner products", lambda scores, rows, new_rows: scores * np.abs(rows.X).max()),
        ("new rows", lambda scores, rows, new_rows: scores * (1 + (new_rows is rows))),
    ],
)
def test_check_method_detects_violation(check, corrupt_scores):
    with pytest.raises(AssertionError, match=f"{check}: faulty"):
        check_method(FaultyMethod(corrupt_scores))


@pytest.mark.slow
def test_plugin_file_runs_on_workers(cli, working_directory):
    (working_directory / "ridge.py").write_text(RIDGE_PLUGIN.replace("NAME", "ridge"))
    data = save_npz(working_directory / "toy.npz", make_data())
    arguments = [
        "sweep",
        "--plugin",
        "ridge.py",
        "--dataset",
        data,
        "--method",
        "ridge",
        "--task",
        "A->B",
        "--repeats",
        1,
    ]
    invocation = cli(*arguments, "--json")
    (result,) = json.loads(invocation.stdout)
    assert invocation.stderr.count("a plugin may print") == 1
    assert result["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "has no @tlbench.hookimpl"),
        (RIDGE_PLUGIN.replace("NAME", "disvm"), "'disvm', a name already in use"),
        (RIDGE_PLUGIN.replace("alpha", "alpah"), "Did you mean 'alpha'?"),
        (
            "import tlbench\n@tlbench.hookimpl\ndef tlbench_methods(): return [tlbench.KernelMethod]",
            "not a named Method",
        ),
    ],
)
def test_broken_plugin_is_logged_and_skipped(tmp_path, caplog, source, message):
    (tmp_path / "bad.py").write_text(source)
    (tmp_path / "good.py").write_text(RIDGE_PLUGIN.replace("NAME", "ridge"))
    with caplog.at_level(logging.WARNING):
        methods = Registry([tmp_path / "bad.py", tmp_path / "good.py"]).methods
    assert "bad.py" in caplog.text
    assert message in caplog.text
    assert "ridge" in methods
    assert methods["disvm"].summary.startswith("Domain-independent")


def test_broken_entry_point_is_logged_and_skipped(tmp_path, monkeypatch, caplog):
    metadata_directory = tmp_path / "broken-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[tlbench]\nbroken = gone_module\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "disvm" in Registry().methods
    assert "Plugin broken (gone_module) failed to load" in caplog.text


@pytest.mark.slow
def test_paper_alias_prints_tables_despite_failing_method(cli, working_directory):
    (working_directory / "failing.py").write_text(
        RIDGE_PLUGIN.replace("NAME", "failing").replace("[10, 1]", "[-1, -2]")
    )
    data = save_npz(working_directory / "toy.npz", make_data(experiments="ABC", subjects=4, features=10))
    options = (
        "--method paper --method failing --task A->B --task B->A --task A&B->C --repeats 1 --folds 2 --inner-splits 1"
    )
    result = cli("sweep", "--plugin", "failing.py", "--dataset", data, *options.split(), expect=1)
    assert result.stderr.count("failing failed on") == 3
    method_names = [
        line.split()[0] for line in result.stdout.splitlines() if re.fullmatch(r"[\w-]+( +[*+]?[\d.]+)+ *", line)
    ]
    assert method_names == ["pca-t", "pca", "tca", "sstca", "jda", "meda", "mida", "smida", "disvm", "disvm-rbf"] * 2
    assert "average" in result.stdout


@pytest.mark.slow
def test_paper_alias_skips_methods_that_need_target_labels(sweep, caplog):
    with caplog.at_level(logging.INFO):
        results = sweep(make_data(subjects=4, features=10), "paper", "A->B", protocol="unsupervised", inner_splits=1)
    assert len(results) == 9
    assert "pca-t is left out: it needs target labels" in caplog.text


def test_identity_of_a_plugin_file_ignores_its_comments(tmp_path):
    source = """import tlbench
class Mine(tlbench.KernelMethod):
    '''{}'''
    name = "mine"  # {}
    def fit(self, rows, labels):
        return lambda new: {} * new.X @ rows.X.T
@tlbench.hookimpl
def tlbench_methods():
    return [Mine()]
"""
    identities = []
    for values in (("One.", "first", 1), ("Two.", "second", 1), ("One.", "first", 2)):
        (tmp_path / "mine.py").write_text(source.format(*values))
        identities.append(tlbench.pipeline("mine", plugins=[tmp_path / "mine.py"]).identities)
    assert identities[0] == identities[1] != identities[2]
