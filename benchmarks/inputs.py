"""The benchmarks' datasets. All but the two real ones are simulated."""

from functools import partial

import numpy as np
import pandas as pd

import tlbench
from tlbench.config import EvaluationSettings
from tlbench.datasets.builtin import paper, simulated
from tlbench.evaluation.planning import plan_sweeps
from tlbench.plugins.registry import Registry
from tlbench.workflows.experiment import resolve_methods

_REGISTRY = Registry()


def make_samples(subject_count, experiments="ABC", run_count=2, classes=("negative", "positive")):
    """Return a sample table with one row for each experiment, subject, run and class."""
    return pd.DataFrame(
        {"label": label, "experiment": experiment, "study": "s", "subject": subject, "run": run}
        for experiment in experiments
        for subject in range(subject_count)
        for run in range(run_count)
        for label in classes
    )


def simulate_whole_brain(subject_count, seed=1):
    """Return simulated maps with the paper's voxel count, and their task."""
    samples = make_samples(subject_count)
    space = simulated.build_ellipsoid_space(paper.GRID_SHAPE, paper.VOXEL_COUNT)
    X = simulated.simulate_maps(samples, space, seed)
    return tlbench.Dataset(X, samples, "whole-brain", simulated=True, space=space), "A&B->C"


def simulate_gaussian(samples, feature_count, effect, seed):
    """Return Gaussian features with subject, experiment and label effects, and their task."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(len(samples), feature_count))
    for column, scale in (("subject", 0.7), ("experiment", 0.4), ("label", effect)):
        codes, names = pd.factorize(samples[column])
        X += scale * rng.normal(size=(len(names), feature_count))[codes]
    *sources, target = samples["experiment"].unique()
    return tlbench.Dataset(X, samples, "gaussian", simulated=True), f"{'&'.join(sources)}->{target}"


def load_builtin(name, task):
    return tlbench.load_dataset(name), task


INPUTS = {
    "paper-size": partial(simulate_whole_brain, 20),
    "stop-signal": partial(load_builtin, "stop-signal", "A&B->C"),
    "few-features": partial(simulate_gaussian, make_samples(50), 50, 0.15, seed=2),
    "ten-classes": partial(load_builtin, "office-caltech", "W->D"),
    "ten-times": partial(simulate_whole_brain, 200),
    # Shapes that no optimisation was developed on.
    "unequal": partial(simulate_gaussian, make_samples(14, "AB", 3, "aaab"), 3000, 0.05, seed=77),
    "three-classes": partial(simulate_gaussian, make_samples(11, "ABCD", 1, "abc"), 700, 0.08, seed=78),
}


def plan_sweep(data, method, task, overrides=None, **settings):
    return plan_sweeps(data, resolve_methods(method, _REGISTRY), task, overrides or {}, EvaluationSettings(**settings))[
        0
    ]
