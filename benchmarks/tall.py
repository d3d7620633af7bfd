"""Thousands of rows of a few hundred features: time, memory, and the SVM search against LinearSVC."""

import warnings

import numpy as np
from sklearn.svm import LinearSVC

import tlbench
from benchmarks.inputs import make_samples, plan_sweep, simulate_gaussian
from benchmarks.timing import run_cli, start_table, time_call, use_temporary_directory
from tlbench.evaluation.features import build_task_rows
from tlbench.execution.executor import run_item
from tlbench.methods.grids import C_GRID
from tlbench.solvers.linalg.threads import get_threadpool_controller

METHODS = ("adaptive-rls", "rls", "svm", "center+svm", "disvm", "pca", "tca", "mida")
FAST_OPTIONS = ("--repeats", 1, "--folds", 2, "--inner-splits", 2)


def simulate_trials(row_count, feature_count):
    """Simulate five experiments, in which each subject has 20 trials."""
    return simulate_gaussian(make_samples(row_count // 100, "ABCDE", run_count=10), feature_count, 0.05, seed=row_count)


def time_searches(row_count, feature_count):
    """Return one fold's search time on one core: tlbench's, and LinearSVC's extrapolated from one inner split."""
    data, task = simulate_trials(row_count, feature_count)
    sweep = plan_sweep(data, "svm", task)
    rows = build_task_rows(sweep.design, sweep.tuner)
    y = sweep.design.y
    seconds, _ = time_call(run_item, sweep.cross_validation, sweep.items[0], rows)
    inner_train_masks = sweep.design.fold_generator.build_fold(y, 0).inner_train
    X = rows.X[inner_train_masks[0]]
    y = y[inner_train_masks[0]]
    with get_threadpool_controller().limit(limits=1), warnings.catch_warnings(action="ignore"):
        fit_seconds = [time_call(LinearSVC(C=C, loss="hinge", random_state=0).fit, X, y)[0] for C in C_GRID]
    return seconds, np.sum(fit_seconds) * len(inner_train_masks)


def run_section(methods=METHODS):
    headers = "5,000 rows (s)", "50,000 rows (s)", "growth", "memory at 50,000, of twice the data plus 1 GB"
    print_row = start_table("200 simulated features, 2 folds of 2 inner splits, all cores", "method", *headers)
    with use_temporary_directory():
        for row_count in (5_000, 50_000):
            data, task = simulate_trials(row_count, 200)
            tlbench.save_dataset(data, f"{row_count}.npz")
        run_cli("sweep", "--method", "svm", "--task", "A->B", *FAST_OPTIONS)  # Create MLflow's database.
        for method in methods:
            classifier_options = ("--set", "classifier=linear") if method in ("pca", "tca", "mida") else ()
            command = "sweep", "--method", method, "--task", task, *FAST_OPTIONS, *classifier_options
            small_run, large_run = (run_cli(*command, "--dataset", f"{row_count}.npz") for row_count in (5_000, 50_000))
            memory_ratio = large_run.total_peak_bytes / (2 * data.X.nbytes + 1e9)
            print_row(
                f"`{method}`", small_run.seconds, large_run.seconds, large_run.seconds / small_run.seconds, memory_ratio
            )
    if "svm" in methods:
        print_row = start_table(
            "One fold of `svm`'s search, one core", "rows", "seconds", "with `LinearSVC`", "times faster"
        )
        for shape in ((4_000, 150), (50_000, 200)):
            seconds, baseline_seconds = time_searches(*shape)
            print_row("{:,} × {}".format(*shape), seconds, baseline_seconds, baseline_seconds / seconds)
