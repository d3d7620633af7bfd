"""Tall data: the primal solvers match the kernel solvers, with bounded memory."""

import re
import threading
import tracemalloc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.svm import SVC

import tlbench
from tests.helpers import build_sweep_rows, evaluate_sweep, make_data, plan_sweep
from tlbench import InputError
from tlbench.utils.progress import show_progress

LINEAR_CLASSIFIER_GRIDS = {"classifier": "linear", "dim": 5}


@pytest.fixture
def enable_tall_solvers(monkeypatch):
    """A function that lowers the size thresholds, so that small data takes the code paths of tall data."""

    def lower_thresholds():
        monkeypatch.setattr("tlbench.solvers.linalg.shapes._TALL_ROW_THRESHOLD", 0)
        monkeypatch.setattr("tlbench.solvers.linalg.shapes._BLOCK_ENTRIES", 500)
        monkeypatch.setattr("tlbench.solvers.groups._MAX_DENSE_ENTRIES", 0)

    return lower_thresholds


@pytest.mark.parametrize(
    ("method", "grids"),
    [
        *((name, {"C": [0.1, 100]}) for name in ("svm", "svm-t", "center+svm", "disvm", "weight-svm")),
        ("svm", {"C": 1, "solver": "cvxopt"}),
        ("rls", {}),
        ("adaptive-rls", {}),
        *((name, {**LINEAR_CLASSIFIER_GRIDS, "C": [0.1, 100]}) for name in ("pca", "tca", "mida")),
        *((name, {**LINEAR_CLASSIFIER_GRIDS, "C": 1, "mu": 1}) for name in ("smida", "jda", "sstca")),
    ],
)
def test_primal_sweep_matches_dual_sweep(enable_tall_solvers, method, grids):
    data = make_data(subjects=6, cell=(0, 1, 2) * 5, features=8, effect=0.4)
    options = {"set": grids, "folds": 2, "inner_splits": 2}
    expected = evaluate_sweep(data, method, **options).tables["predictions"]
    enable_tall_solvers()
    actual = evaluate_sweep(data, method, **options).tables["predictions"]
    np.testing.assert_allclose(actual.filter(like="decision"), expected.filter(like="decision"), atol=1e-4)


@pytest.mark.parametrize("estimator", [tlbench.DISVM(lam=0.01), tlbench.DISVM(fit_intercept=True), tlbench.MIDA(dim=3)])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_primal_estimator_matches_dual_estimator(enable_tall_solvers, estimator, offset):
    data = make_data(subjects=6, cell=(0, 1) * 8, features=6)
    fit_arguments = (data.X + offset, data.samples["label"], data.samples[["experiment", "subject"]])
    dual_model = clone(estimator).fit(*fit_arguments)
    enable_tall_solvers()
    primal_model = clone(estimator).fit(*fit_arguments)
    attributes = ["embedding_"] if isinstance(estimator, tlbench.MIDA) else ["dual_coef_", "coef_", "support_"]
    for attribute in attributes:
        expected = getattr(dual_model, attribute)
        np.testing.assert_allclose(getattr(primal_model, attribute), expected, atol=1e-3 * np.abs(expected).max())


def test_primal_hard_margin_matches_libsvm_or_raises(enable_tall_solvers):
    enable_tall_solvers()
    X = np.random.default_rng(0).normal(size=(100, 3))
    y = X[:, 0] > 0
    expected = SVC(kernel="linear", C=1e10, tol=1e-8).fit(X, y).coef_
    np.testing.assert_allclose(tlbench.SVM(C=np.inf).fit(X, y).coef_, expected, rtol=1e-2, atol=1e-2)
    with pytest.raises(tlbench.TlbenchError, match="No hard margin"):
        tlbench.SVM(C=np.inf).fit(X, np.arange(100) % 2)


@pytest.fixture(scope="module")
def tall_data():
    return make_data(subjects=2750, features=10, effect=0.3)  # 22,000 rows


@pytest.mark.parametrize("method", ["center+disvm", "adaptive-rls"])
@pytest.mark.slow
def test_peak_memory_is_below_rows_times_subjects(tall_data, method):
    tracemalloc.start()
    sweep = plan_sweep(tall_data, method, set={} if "rls" in method else {"C": 1, "lam": 1}, inner_splits=1)
    record = sweep.cross_validation.run(sweep.items[0], build_sweep_rows(sweep))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 22_000 * 2750
    assert np.mean((np.ravel(record["decisions"]) > 0) == sweep.design.y[record["test_indices"]]) > 0.65


@pytest.mark.parametrize(("method", "hint"), [("disvm-rbf", "Linear methods"), ("tca", "classifier=linear")])
def test_kernel_method_is_rejected_with_hint(tall_data, method, hint):
    with pytest.raises(InputError, match=f"22,000 rows are too many .*{hint}"):
        plan_sweep(tall_data, method)


def test_in_process_sweep_matches_serial_sweep(working_directory, enable_tall_solvers, monkeypatch):
    enable_tall_solvers()
    monkeypatch.setattr("tlbench.execution.backends._LARGE_MATRIX_SIZE", 0)
    monkeypatch.setattr("tlbench.execution.local_cluster.local_cluster", None)
    data = replace(make_data(features=5), name="tall")
    options = {"repeats": 1, "inner_splits": 2}
    for result in tlbench.sweep(data, ["rls", "svm"], "A->B", workers=2, **options):
        assert result.accuracy == evaluate_sweep(data, result.method, **options).metrics["accuracy"]


def test_progress_log_reports_fit_count_within_fold(monkeypatch, capsys):
    monkeypatch.setattr("tlbench.utils.progress._LOG_INTERVAL", 0.01)
    fit_counts = iter(range(0, 10**9, 1000))
    poll_semaphore = threading.Semaphore(0)

    def get_fit_count():
        poll_semaphore.release()
        return next(fit_counts)

    with show_progress(5, "folds", get_fit_count=get_fit_count):
        assert all(poll_semaphore.acquire(timeout=30) for _ in range(3))
    assert re.match(r"0/5 folds after \d+ s, 1,000 models fitted", capsys.readouterr().err)


def test_tall_rows_cache_kernel_matrix():
    data = make_data(subjects=400, features=2)  # 3,200 rows, whose kernel matrix takes 82 MB
    rows = build_sweep_rows(plan_sweep(data, "svm"))

    def allocate_kernel():
        return np.empty((len(rows), len(rows)))

    assert rows.once("kernel", allocate_kernel) is rows.once("kernel", allocate_kernel)


def test_search_releases_each_output_before_next_fit(monkeypatch):
    output_references = []
    live_output_counts = []

    class TrackedEmbedding(tlbench.EmbeddingMethod):
        name = "tracked"
        defaults = {"power": 1}

        def fit(self, rows, labels, power):
            live_output_counts.append(sum(reference() is not None for reference in output_references))

            def embed_rows(new_rows):
                output = new_rows.X**power
                output_references.append(weakref.ref(output))
                return output

            return embed_rows

    sweep = plan_sweep(make_data(), TrackedEmbedding())
    monkeypatch.setattr("tlbench.methods.rows.compute_cache_capacities", lambda *_: [0])
    rows = build_sweep_rows(sweep)
    y = sweep.design.y
    candidates = [{**sweep.tuner.space.initial_parameters, "power": power} for power in (1, 2, 3)]
    sweep.tuner.pipeline.compute_decisions(rows, y, (y >= 0)[None], candidates, np.arange(4))
    assert live_output_counts == [0, 0, 0]
