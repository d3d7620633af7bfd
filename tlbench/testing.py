"""A check of the contract of methods and steps, for the test suites of plugins."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tlbench.config import EvaluationSettings
from tlbench.evaluation.nested import Tuner
from tlbench.exceptions import capture_warnings, check_known_names
from tlbench.methods.base import Method, Step
from tlbench.methods.fitted import FittedPipeline
from tlbench.methods.grids import Parameters
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.rows import Rows
from tlbench.methods.space import SearchSpace, build_search_space
from tlbench.methods.svm import Svm
from tlbench.model_selection.layout import Nuisance, attach_features, build_layout_from_samples, extract_design_columns
from tlbench.solvers.ridge.noise import compute_noise_factor
from tlbench.utils.arrays import Array

_EXPERIMENT_COUNT = 3
_SUBJECT_COUNT = 6
_RUN_COUNT = 2
_FEATURE_COUNT = 120
_NOISE_ROW_COUNT = 20
_TARGET_EXPERIMENT = 2
_ALTERNATIVE_SEEDS = (1, 2, 3)


class _TestProblem:
    """A small simulated transfer problem.

    Each `run_*` method fits a variation of it that must not change the result, and returns the decision values
    (candidates, rows, k) in the original order and coding.
    """

    def __init__(self, pipeline: Pipeline, class_count: int) -> None:
        self.pipeline = pipeline
        self.rng = np.random.default_rng(class_count)
        space = build_search_space(pipeline)
        design_shape = (_EXPERIMENT_COUNT, _SUBJECT_COUNT, _RUN_COUNT, class_count)
        experiment, subject, run, y = np.indices(design_shape).reshape(4, -1)

        X = self.rng.normal(size=(len(y), _FEATURE_COUNT))
        for codes, effect_size in ((experiment, 0.5), (subject, 0.5), (y, 0.3)):
            X += effect_size * self.rng.normal(size=(codes.max() + 1, _FEATURE_COUNT))[codes]
        X /= np.sqrt(X.var(axis=0).sum())
        noise = None
        if pipeline.uses_reference:
            noise = compute_noise_factor(self.rng.normal(size=(_NOISE_ROW_COUNT, _FEATURE_COUNT)))

        layout = _build_layout(experiment, subject, run, Tuner(pipeline, space, EvaluationSettings()).columns)
        visible_indices = pipeline.get_visible_indices(layout)
        self.rows = attach_features(layout, X, noise).take(visible_indices)
        is_held_out = (experiment == _TARGET_EXPERIMENT) & (subject < 2)
        self.y = np.where(is_held_out, -1, y)[visible_indices]
        self.candidates = _select_median_candidates(pipeline, space.restrict_to_rows(pipeline, self.rows, self.y))

    def _fit_candidates(self, rows: Rows, y: Array, **overrides: int) -> list[FittedPipeline]:
        # `replace` gives each fit an empty cache.
        return [self.pipeline.fit(replace(rows), y, candidate | overrides) for candidate in self.candidates]

    def _compute_decisions(self, rows: Rows, y: Array, **overrides: int) -> Array:
        return np.stack([fitted.decisions for fitted in self._fit_candidates(rows, y, **overrides)])

    def run_unchanged(self) -> Array:
        return self._compute_decisions(self.rows, self.y)

    def run_with_seed(self, seed: int) -> Array:
        seed_names = [name for name in self.candidates[0] if name.endswith(("random_state", "seed"))]
        return self._compute_decisions(self.rows, self.y, **dict.fromkeys(seed_names, seed))

    def run_with_shuffled_rows(self) -> Array:
        order = self.rng.permutation(len(self.y))
        return self._compute_decisions(self.rows.take(order), self.y[order])[:, np.argsort(order)]

    def run_with_reversed_codes(self) -> Array:
        decisions = self._compute_decisions(self.rows, np.where(self.y < 0, -1, self.y.max() - self.y))
        return -decisions if self.y.max() == 1 else decisions[..., ::-1]

    def run_with_rotated_features(self) -> Array:
        X = self.rows.X
        noise = self.rows.noise
        basis = np.linalg.svd(X if noise is None else np.vstack([X, noise]), full_matrices=False).Vh.T
        rotated_rows = replace(self.rows, X=X @ basis, noise=None if noise is None else noise @ basis)
        return self._compute_decisions(rotated_rows, self.y)

    def run_on_new_rows(self) -> Array:
        order = self.rng.permutation(len(self.y))
        decisions = [fitted(self.rows.take(order)) for fitted in self._fit_candidates(self.rows, self.y)]
        return np.stack(decisions)[:, np.argsort(order)]

    def run_from_weights(self) -> Array:
        decisions = []
        for fitted in self._fit_candidates(self.rows, self.y):
            weights = fitted.compute_exact_weights()
            decisions.append(fitted.decisions if weights is None else weights(self.rows.X))
        return np.stack(decisions)


def _build_layout(experiment: Array, subject: Array, run: Array, extra_columns: tuple[str, ...]) -> Rows:
    """Build a design with a site, a continuous covariate and the `extra_columns` that the pipeline requires."""
    samples = pd.DataFrame({**dict.fromkeys(extra_columns, subject % 3), "age": 20.0 + subject**2})
    group_codes = {"experiment": experiment, "subject": subject, "run": run, "site": subject % 2}
    samples = samples.assign(**{name: codes.astype(str) for name, codes in group_codes.items()})
    design = extract_design_columns(samples, {"age": "continuous"}, extra_columns)
    nuisance = Nuisance(("experiment", "subject", "age"), ("experiment", "subject"))
    return build_layout_from_samples(samples, design, experiment == _TARGET_EXPERIMENT, nuisance, ("site", "age"))


def _select_median_candidates(pipeline: Pipeline, space: SearchSpace) -> list[Parameters]:
    """Return one candidate for each stage, with the middle value of each of its grids."""
    candidates = []
    for stage in space.stages or [{}]:
        candidate = dict(space.initial_parameters)
        for name, grid in stage.items():
            values = list(grid)
            candidate[name] = values[len(values) // 2]
        candidates.append(pipeline.drop_inactive_parameters(candidate))
    return candidates


class _Check(NamedTuple):
    run_variation: Callable[[_TestProblem], Array]
    failure_message: str
    tolerates_seed_variation: bool = False


_CHECKS = {
    "deterministic": _Check(_TestProblem.run_unchanged, "gives different results when run again; seed its randomness"),
    "row order": _Check(
        _TestProblem.run_with_shuffled_rows, "depends on the order of the rows", tolerates_seed_variation=True
    ),
    "label coding": _Check(
        _TestProblem.run_with_reversed_codes, "depends on which class has which code", tolerates_seed_variation=True
    ),
    "inner products": _Check(
        _TestProblem.run_with_rotated_features,
        "sets inner_products, but changes when the features are rotated",
        tolerates_seed_variation=True,
    ),
    "new rows": _Check(
        _TestProblem.run_on_new_rows, "treats the same rows differently when they are passed as new rows"
    ),
    "weights": _Check(_TestProblem.run_from_weights, "returns a Linear whose weights do not reproduce its output"),
}


def _find_failed_checks(problem: _TestProblem, check_names: list[str], tolerance: float) -> list[str]:
    expected = problem.run_unchanged()
    base_tolerance = tolerance * np.ptp(expected, axis=(1, 2)) + 1e-9
    seed_variation = np.abs([problem.run_with_seed(seed) - expected for seed in _ALTERNATIVE_SEEDS]).max(axis=(0, 2, 3))
    failed_names = []
    for name in check_names:
        check = _CHECKS[name]
        max_difference = np.abs(check.run_variation(problem) - expected).max(axis=(1, 2))
        threshold = base_tolerance + 2 * seed_variation if check.tolerates_seed_variation else base_tolerance
        if (max_difference > threshold).any():
            failed_names.append(name)
    return failed_names


def check_method(method: Method | Step | Pipeline, *, tolerance: float = 1e-2, skip: Collection[str] = ()) -> None:
    """Check the contract on two and on three classes, and raise AssertionError with every violation.

    Parameters
    ----------
    method : Method, Step or pipeline
        A step is checked in front of a linear SVM.
    tolerance : float
        The largest accepted change in decision values, as a fraction of their range. With a `random_state` or `seed`
        parameter, reordering may also change them as much as another seed does.
    skip : collection of str
        Checks to skip: "deterministic", "row order", "label coding", "inner products", "new rows" or "weights".
    """
    check_known_names("check", skip, _CHECKS)
    if isinstance(method, Pipeline):
        pipeline = method
    elif isinstance(method, Step):
        pipeline = Pipeline([method], Svm())
    else:
        pipeline = Pipeline([], method)
    if not pipeline.inner_products:
        skip = [*skip, "inner products"]
    check_names = [name for name in _CHECKS if name not in skip]

    messages = {}
    for class_count in (2, 3):
        with capture_warnings():
            for name in _find_failed_checks(_TestProblem(pipeline, class_count), check_names, tolerance):
                messages[name] = f"{name}: {method.name} {_CHECKS[name].failure_message}."
    if messages:
        raise AssertionError("\n".join(messages.values()))
