"""Each method through each interface, and the other commands, against what they replace."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, validation_curve
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import tlbench
from benchmarks.expert import compute_gram_matrix
from benchmarks.inputs import INPUTS, plan_sweep
from benchmarks.search import time_expert
from benchmarks.timing import run_cli, start_table, time_best_of, time_call, use_temporary_directory
from tlbench.evaluation.features import build_task_rows
from tlbench.methods.builtin import PAPER_METHODS
from tlbench.methods.grids import C_GRID


def _time_interfaces(methods):
    data, task = INPUTS["stop-signal"]()
    headers = "method", "CLI (s)", "`sweep` (s)", "`sweep`, cluster running (s)", "expert, one core (s)", "expert ÷ CLI"
    print_row = start_table("Whole sweeps on stop-signal, all cores; the expert is mostly extrapolated", *headers)
    for method in methods:
        command = run_cli("sweep", "--dataset=stop-signal", "--method", method, "--task", task, "--json", "--rerun")
        cold_seconds, (cold_result,) = time_call(tlbench.sweep, data, method, task, rerun=True, progress=False)
        with tlbench.local_cluster() as cluster:
            tlbench.sweep(data, "svm", task, repeats=1, rerun=True, progress=False, scheduler=cluster)
            warm_seconds, (warm_result,) = time_call(
                tlbench.sweep, data, method, task, rerun=True, progress=False, scheduler=cluster
            )
        assert command.accuracies == [cold_result.accuracy] == [warm_result.accuracy]
        with threadpool_limits(1):
            sweep = plan_sweep(data, method, task)
            design = sweep.design
            K = compute_gram_matrix(data.X, design.row_indices)
            expert_seconds = time_expert(sweep, K, build_task_rows(design, sweep.tuner))[0]
        print_row(
            method,
            command.seconds,
            cold_seconds,
            warm_seconds,
            expert_seconds,
            f"{expert_seconds / command.seconds:.1f}×",
        )


def _fit_baseline(data, sweep):
    X = data.X
    y = sweep.design.y
    fold = sweep.design.fold_generator.add_inner_splits(y, y >= 0, y < 0, y < 0, 0)
    splits = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in zip(fold.inner_train, fold.inner_test)]
    search = GridSearchCV(SVC(kernel="precomputed", tol=1e-6), {"C": C_GRID}, scoring="balanced_accuracy", cv=splits)
    K = compute_gram_matrix(X, slice(None))
    svc = search.fit(K, y).best_estimator_
    return svc.decision_function(K), svc.dual_coef_ @ X[svc.support_]


def _compute_baseline_sensitivity(data, sweep):
    """Return an SVM's accuracy at each C, over the sweep's outer folds."""
    design = sweep.design
    K = compute_gram_matrix(data.X, slice(None))
    folds = [design.fold_generator.build_fold(design.y, index) for index in range(len(design.fold_generator))]
    splits = [(np.flatnonzero(fold.train), np.flatnonzero(fold.test)) for fold in folds]
    svc = SVC(kernel="precomputed", tol=1e-6)
    return validation_curve(svc, K, design.y, param_name="C", param_range=C_GRID, cv=splits)[1].mean(axis=1)


def _time_commands():
    data, task = INPUTS["paper-size"]()
    svm = plan_sweep(data, "svm", task)
    tlbench.save_dataset(data, "maps.npz")
    data_options = "--dataset=maps.npz", "--task", task
    headers = "", "CLI (s)", "Python, warm (s)", "beside", "its seconds"
    print_row = start_table("Other features on 240 × 228,546 simulated maps, all cores", *headers)
    with tlbench.local_cluster() as cluster:
        warm_options = {"rerun": True, "progress": False, "scheduler": cluster}
        sweep_seconds = time_best_of(2, tlbench.sweep, data, "disvm", task, **warm_options)[0]
        cli_seconds = run_cli("sweep", *data_options, "--method=disvm", "--permutations=10").seconds
        python_seconds = time_call(tlbench.sweep, data, "disvm", task, permutations=10, **warm_options)[0]
        print_row("DI-SVM with 10 permutations", cli_seconds, python_seconds, "11 warm sweeps", 11 * sweep_seconds)

        cli_seconds = run_cli("learning-curve", *data_options, "--method=disvm").seconds
        python_seconds, curve = time_best_of(2, tlbench.learning_curve, data, "disvm", task, **warm_options)
        print_row(
            "DI-SVM's learning curve",
            cli_seconds,
            python_seconds,
            f"{len(curve.table)} warm sweeps",
            len(curve.table) * sweep_seconds,
        )

        cli_seconds = run_cli("sensitivity", *data_options, "--method=svm", "--parameter=C").seconds
        python_seconds, curve = time_call(tlbench.sensitivity, data, "svm", task, parameter="C", **warm_options)
        baseline_seconds, accuracies = time_call(_compute_baseline_sensitivity, data, svm)
        np.testing.assert_allclose(curve.table["accuracy"], accuracies, atol=0.005)
        print_row(
            "An SVM's sensitivity to C",
            cli_seconds,
            python_seconds,
            "`validation_curve`: no intervals, plot or log",
            baseline_seconds,
        )

    cli_seconds = run_cli("fit", *data_options, "--method=svm").seconds
    python_seconds, fitted = time_best_of(2, tlbench.fit, data, "svm", task)
    baseline_seconds, (decisions, _) = time_call(_fit_baseline, data, svm)
    np.testing.assert_allclose(pd.read_csv("model_predictions.csv")["decision"], decisions, atol=1e-3)
    print_row(
        "An SVM's `fit`", cli_seconds, python_seconds, "`GridSearchCV`: no maps, picture or log", baseline_seconds
    )

    cli_seconds = run_cli("predict", "model.tlbench", "maps.npz").seconds
    weights = fitted.model.linear.weights
    product_seconds = time_best_of(3, lambda: data.X @ weights.T)[0]
    print_row(
        "`predict`, 240 maps",
        cli_seconds,
        time_best_of(3, fitted.model.predict, data)[0],
        "NumPy's product with the weights",
        product_seconds,
    )


def run_section(methods=PAPER_METHODS):
    with use_temporary_directory():
        run_cli("sweep", "--method", "jda", "--task", "A->B", "--repeats", 1)
        _time_interfaces(methods)
        _time_commands()
