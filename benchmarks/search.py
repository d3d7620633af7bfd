"""CPU seconds of each method's 10 × 5 × 20 search on one core, against the expert baseline."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.expert import ExpertBaseline, compute_gram_matrix
from benchmarks.inputs import INPUTS, plan_sweep
from benchmarks.timing import measure_cpu_seconds, start_table
from tlbench.evaluation.features import build_task_rows
from tlbench.methods.builtin import PAPER_METHODS
from tlbench.methods.pipeline import Pipeline
from tlbench.solvers.svm.solver import predict_codes

FOLD_COUNT = 50
SPLIT_COUNT = 20
TIME_BUDGET_SECONDS = 4  # After this time, the remaining folds or splits are extrapolated.
METHODS = (*PAPER_METHODS, "svm", "svm-t", "centered-svm", "anova-svm", "weight-svm")


def time_tlbench(sweep, rows):
    """Return the sweep's seconds, and the number of inner splits timed. The first fold does the label-free work."""
    rows = replace(rows)
    if len(rows) > 1000 and sweep.tuner.pipeline.method.uses_labels:
        # Refitted for each split, so the cost is linear in splits. The second run reuses the label-free results.
        validation = replace(
            sweep.cross_validation, fold_generator=replace(sweep.design.fold_generator, inner_split_count=1)
        )
        cold_seconds, warm_seconds = (measure_cpu_seconds(validation.run, sweep.items[0], rows) for _ in range(2))
        return cold_seconds - warm_seconds + warm_seconds * FOLD_COUNT * (SPLIT_COUNT + 1), 1
    seconds = []
    while len(seconds) < 2 or (len(seconds) < FOLD_COUNT and sum(seconds) < TIME_BUDGET_SECONDS):
        seconds.append(measure_cpu_seconds(sweep.cross_validation.run, sweep.items[len(seconds)], rows))
    return seconds[0] + np.mean(seconds[1:]) * (FOLD_COUNT - 1), len(seconds) * SPLIT_COUNT


def time_expert(sweep, K, rows):
    """Return the seconds of the sweep's searches, the number of inner splits timed, and the baseline."""
    expert = ExpertBaseline(sweep, K)
    design = sweep.design
    space = sweep.tuner.space.restrict_to_rows(sweep.tuner.pipeline, rows, design.y)
    times_all_splits = sweep.tuner.pipeline.name == "disvm" and len(K) < 300
    seconds = 0.0
    timed_split_count = 0
    fold_index = 0
    while fold_index < FOLD_COUNT and (times_all_splits or seconds < TIME_BUDGET_SECONDS):
        split_count = SPLIT_COUNT if times_all_splits else 1
        seconds += measure_cpu_seconds(
            expert.search, design.fold_generator.build_fold(design.y, fold_index), space, split_count
        )
        timed_split_count = timed_split_count + split_count
        fold_index = fold_index + 1
    return (
        expert.label_free_seconds
        + (seconds - expert.label_free_seconds) * FOLD_COUNT * SPLIT_COUNT / timed_split_count,
        timed_split_count,
        expert,
    )


def compute_agreement(sweep, rows, expert):
    """Return the fraction of equal predictions on the first split, where LIBSVM converged with a clear margin."""
    rows = rows.take(sweep.tuner.pipeline.get_visible_indices(rows))
    _, train, test, *_ = expert.prediction_records[0]
    records = [
        record for record in expert.prediction_records if (record[1] == train).all() and (record[2] == test).all()
    ]
    # SVC cannot leave the intercept out, as DI-SVM does on equal classes.
    candidates = [dict(parameters) for parameters, *_ in records]
    for parameters in candidates:
        if "fit_intercept" in parameters:
            parameters["fit_intercept"] = True
    unscaled = Pipeline([], sweep.tuner.pipeline.method)  # The rows are already scaled.
    predictions = predict_codes(
        unscaled.compute_decisions(rows, expert.y, train[None], candidates, np.flatnonzero(test))
    )[:, 0]
    *_, expert_predictions, is_confident = map(np.array, zip(*records))
    return np.mean((predictions == expert_predictions)[is_confident])


def run_section(inputs=tuple(INPUTS), methods=METHODS):
    headers = "input", "method", "tlbench (s)", "expert (s)", "ratio", "splits timed", "same answers"
    print_row = start_table(
        "Searches on one core. Fewer than 1000 splits timed (tlbench / expert) means extrapolated.", *headers
    )
    with threadpool_limits(1):
        warm_up_data, task = INPUTS["unequal"]()
        warm_up = plan_sweep(warm_up_data, "sstca", task, inner_splits=1)
        warm_up.cross_validation.run(warm_up.items[0], build_task_rows(warm_up.design, warm_up.tuner))
        for name in inputs:
            data, task = INPUTS[name]()
            svm = plan_sweep(data, "svm", task)
            compressed_rows = build_task_rows(svm.design, svm.tuner)
            K = compute_gram_matrix(data.X, svm.design.row_indices)
            for method in methods:
                sweep = plan_sweep(data, method, task)
                rows = (
                    compressed_rows
                    if sweep.tuner.pipeline.inner_products
                    else build_task_rows(sweep.design, sweep.tuner)
                )
                seconds, tlbench_splits = time_tlbench(sweep, rows)
                expert_seconds, expert_splits, expert = time_expert(sweep, K, rows)
                agreement = f"{compute_agreement(sweep, rows, expert):.1%}"
                print_row(
                    name,
                    method,
                    seconds,
                    expert_seconds,
                    f"{expert_seconds / seconds:.1f}×",
                    f"{tlbench_splits} / {expert_splits}",
                    agreement,
                )
