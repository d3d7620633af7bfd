"""Accuracy and false-positive rates of every method and step on designs without signal."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.designs import DESIGNS, simulate_dataset
from benchmarks.inputs import plan_sweep
from benchmarks.timing import start_table
from tlbench import InputError
from tlbench.execution.executor import compute_result
from tlbench.plugins.registry import Registry

_REGISTRY = Registry()
METHODS = [name for name, method in _REGISTRY.methods.items() if type(method).__module__.startswith("tlbench.")]
METHODS += ["center+disvm", "combat+svm", "residualize+svm"]
NOISE_OFFSETS = {"white": 0.0, "with offsets": 1.0}
FAST_SETTINGS = {"repeats": 1, "inner_splits": 2}  # Fewer splits add variance, but no bias.


def evaluate_dataset(design, method, offsets, seed, **settings):
    """Return one sweep's accuracies minus chance, and its test outcomes. Return {} if the design is rejected.

    Without signal, chance lies between 1 / class count and the fraction of the largest class.
    """
    data = simulate_dataset(DESIGNS[design], seed, offsets=offsets)
    try:
        sweep = plan_sweep(data, method, "A->B", seed=seed, **{**FAST_SETTINGS, **settings})
    except InputError:
        return {}
    metrics = compute_result(sweep).metrics
    lowest_chance = 1 / len(sweep.design.classes)
    return {
        **{name: metrics[name] - (metrics["chance"] + lowest_chance) / 2 for name in ("accuracy", "accuracy_alone")},
        "interval above": metrics["accuracy_low"] > metrics["chance"],
        "interval misses": metrics["accuracy_low"] > metrics["chance"] or metrics["accuracy_high"] < lowest_chance,
        "significant": metrics.get("p_value", np.nan) <= 0.05,
    }


def evaluate_datasets(design, method, offsets, dataset_count, n_jobs=-1, first_seed=0, **settings):
    sweeps = (
        delayed(evaluate_dataset)(design, method, offsets, seed, **settings)
        for seed in range(first_seed, first_seed + dataset_count)
    )
    return pd.DataFrame(Parallel(n_jobs)(sweeps)).dropna().astype(float)


def measure_case(design, method, offsets, dataset_count):
    """Evaluate a case, and repeat an outlier on four times as many new datasets.

    Among hundreds of cases, some are outliers by chance.
    """
    outcomes = evaluate_datasets(design, method, offsets, dataset_count)
    if not outcomes.empty and abs(outcomes["accuracy"].mean()) > 0.045:
        return evaluate_datasets(design, method, offsets, 4 * dataset_count, first_seed=dataset_count)
    return outcomes


def run_section(inputs=tuple(DESIGNS), methods=tuple(METHODS), dataset_count=20):
    title = (
        f"Points from chance over {dataset_count} simulated datasets a method and kind of noise, and percent of sweeps"
    )
    headers = "lowest", "highest", "mean", "alone: mean", "interval misses chance", "p ≤ 0.05, `disvm`", "`svm`"
    print_row = start_table(title, "design", "noise", *headers)
    for design in inputs:
        for noise, offsets in NOISE_OFFSETS.items():
            outcomes_by_method = {method: measure_case(design, method, offsets, dataset_count) for method in methods}
            mean_outcomes = {
                method: outcomes.mean() for method, outcomes in outcomes_by_method.items() if not outcomes.empty
            }
            means = 100 * pd.DataFrame(mean_outcomes).T
            fixed_parameters = {"disvm": {"C": 100, "lam": 1000}, "svm": {"C": 100}}
            permutation_outcomes = [
                evaluate_datasets(
                    design, name, offsets, 2 * dataset_count, overrides=fixed_parameters[name], permutations=19
                )
                for name in fixed_parameters
            ]
            accuracy = means["accuracy"]
            print_row(
                design,
                noise,
                *(f"{accuracy[name]:+.1f} `{name}`" for name in (accuracy.idxmin(), accuracy.idxmax())),
                *(f"{means[name].mean():+.1f}" for name in ("accuracy", "accuracy_alone")),
                f"{means['interval misses'].mean():.1f}",
                *(f"{100 * outcomes['significant'].mean():.1f}" for outcomes in permutation_outcomes),
            )
