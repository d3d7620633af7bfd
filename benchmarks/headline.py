"""The complete DI-SVM sweep at the paper's size, against the authors' package."""

import numpy as np

import tlbench
from benchmarks.inputs import INPUTS, plan_sweep
from benchmarks.timing import run_cli, start_table, time_best_of, time_call, use_temporary_directory
from tlbench.io.npz import serialize_dataset, write_arrays

FIT_COUNT = 50 * (13 * 20 + 1)


def time_kalelinear_fit(data, sweep, sample_count=26):
    """Return the mean seconds to fit and predict an inner split, over the search grid, with BLAS on all cores."""
    from kalelinear.estimator import CoIRSVM

    design = sweep.design
    X = data.X / np.sqrt(data.X.var(axis=0).sum())
    A = design.layout.covariates
    grid = [(10.0**power, 1000.0) for power in range(-3, 5)] + [(10.0, 10.0**power) for power in range(3, -2, -1)]

    def time_fit(index):
        fold = design.fold_generator.build_fold(design.y, index)
        (C, lam) = grid[index % len(grid)]
        train = fold.inner_train[0]
        test = fold.inner_test[0]
        order = np.argsort(~train, kind="stable")  # CoIRSVM requires the labelled rows first.
        X_ordered = X[order]
        X_test = X[test]
        return time_call(lambda: CoIRSVM(C=C, lambda_=lam).fit(X_ordered, design.y[train], A[order]).predict(X_test))[0]

    time_fit(0)
    return np.mean([time_fit(index) for index in range(sample_count)])


def run_section():
    data, task = INPUTS["paper-size"]()
    with use_temporary_directory() as directory:
        write_arrays(directory / "maps.npz", serialize_dataset(data))
        command = "sweep", "--dataset", "maps.npz", "--method", "disvm", "--task", task, "--json", "--rerun"
        with use_temporary_directory():  # A new install compiles the solver and builds MLflow's schema, once.
            run_cli("sweep", "--method", "svm", "--task", "A->B", "--repeats", 1)
        first_seconds = run_cli(*command).seconds
        median = sorted(run_cli(*command) for _ in range(3))[1]
        seconds = median.seconds
        driver_bytes = median.driver_peak_bytes
        tlbench.sweep(data, "svm", task, repeats=1, progress=False)
        python_seconds, (result,) = time_call(tlbench.sweep, data, "disvm", task, rerun=True, progress=False)
        assert [result.accuracy] == median.accuracies
        help_seconds = time_best_of(5, run_cli, "--help")[0]
    fit_seconds = time_kalelinear_fit(data, plan_sweep(data, "disvm", task))
    print_row = start_table(
        "DI-SVM, 10 × 5 × 20, on 240 × 228,546 simulated maps, all cores", "", "seconds", "times faster"
    )
    print_row(
        f"kalelinear's CoIRSVM: {fit_seconds:.3f} s a fit, extrapolated from 26 to {FIT_COUNT:,} fits",
        fit_seconds * FIT_COUNT,
        "",
    )
    print_row("`tlbench sweep` (median of 3)", seconds, fit_seconds * FIT_COUNT / seconds)
    print_row("`tlbench sweep`, the first in its folder", first_seconds, fit_seconds * FIT_COUNT / first_seconds)
    print_row(
        "`tlbench.sweep`, data in memory and libraries imported",
        python_seconds,
        fit_seconds * FIT_COUNT / python_seconds,
    )
    print_row("`tlbench --help`", help_seconds, "")
    memory_limit = 2 * data.X.nbytes + 500e6
    memory_ratio = driver_bytes / memory_limit
    driver_mb = driver_bytes / 1e6
    print(f"\nPeak memory of the driver: {driver_mb:.0f} MB, {memory_ratio:.2f} of twice the data plus 500 MB.")
