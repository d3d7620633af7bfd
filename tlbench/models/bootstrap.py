"""A half-sample bootstrap of a linear model's weights and activation pattern.

The statistic is the mean of the half-samples' maps divided by their standard deviation. For a map that is an average
over subjects, it equals the t of a one-sample test. For any other map it is conservative, because the expected variance
between half-samples exceeds the variance of their mean.

If confounds are associated with the labels, they are regressed out of each half-sample before the refit.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tlbench import rules
from tlbench.exceptions import InputError
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.preprocessing import Zscore
from tlbench.methods.rows import Rows
from tlbench.models.map_statistics import CoefficientAccumulator, MapAccumulator, WelfordAccumulator
from tlbench.models.training import FinalFit
from tlbench.solvers.linalg.coordinates import Coordinates
from tlbench.solvers.linalg.shapes import is_tall, is_wide
from tlbench.solvers.ridge.solver import encode_class_signs
from tlbench.utils import limits
from tlbench.utils.arrays import Array
from tlbench.utils.progress import show_progress

MIN_RESAMPLES = 20
DEFAULT_FDR = 0.05


class ZMap(NamedTuple):
    """Feature-wise statistics, each (maps, features). There is one map for two classes, and otherwise one per class."""

    z: Array
    p: Array
    """Two-sided p-values."""
    q: Array
    """Benjamini–Hochberg adjusted p-values within each map: the smallest false discovery rate that passes."""

    @classmethod
    def from_t_statistics(cls, t: Array, degrees_of_freedom: float) -> "ZMap":
        """Convert t statistics (maps, features)."""
        from scipy import stats

        tail_probability = stats.t.sf(np.abs(t), degrees_of_freedom).clip(1e-300)
        z = np.sign(t) * stats.norm.isf(tail_probability)
        p = 2 * tail_probability
        return cls(z, p, stats.false_discovery_control(p, axis=1))


class Bootstrap(NamedTuple):
    """The reliability of each feature of a linear model.

    Attributes
    ----------
    maps : dict
        "weights" and "pattern" → their `z`, `p` and `q`, each (maps, features).
    resamples : int
    unit : str
        The resampling unit, such as `subject`.
    fdr : float
        The false discovery rate.
    confounds : tuple of str
        The columns that were regressed out of the features.
    """

    maps: dict[str, ZMap]
    resamples: int
    unit: str
    fdr: float
    confounds: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        """A summary of the resampling and the threshold."""
        adjustment = f", adjusted for {', '.join(self.confounds)}" if self.confounds else ""
        return f"{self.resamples} halves of the {self.unit}s{adjustment}, false discovery rate {self.fdr:g}"

    def kept(self, kind: str) -> Array:
        """Return the mask of the features that are significant at the false discovery rate `fdr`.

        Parameters
        ----------
        kind : {"weights", "pattern"}

        Returns
        -------
        (maps, features) boolean
        """
        return self.maps[kind].q <= self.fdr


def check_bootstrap_options(resample_count: int, fdr: float) -> None:
    """Validate the options `--bootstrap` and `--fdr`."""
    rules.either(rules.at_least(MIN_RESAMPLES), rules.one_of(0)).check("bootstrap", resample_count)
    if not isinstance(fdr, float) or not 0 < fdr < 1:
        raise InputError(f"--fdr must lie between 0 and 1, such as 0.05, not {fdr!r}.")
    if fdr != DEFAULT_FDR and not resample_count:
        raise InputError("--fdr applies only with --bootstrap.")
    limits.check_count("resamples", resample_count, limits.MAX_PERMUTATIONS)


def compute_bootstrap_maps(training: FinalFit, resample_count: int, fdr: float, progress: bool = False) -> Bootstrap:
    """Refit a linear pipeline at its selected parameters on half-samples, and test each feature."""
    design = training.design
    resampler = training.resampler
    resample_count = resampler.count_resamples(resample_count)
    with show_progress(resample_count, "resamples", progress) as advance:

        def draw_with_progress() -> Iterator[Array]:
            for row_indices in resampler.draw_resamples(resample_count, design.settings.seed):
                yield row_indices
                advance("Bootstrap", 1, True)

        ratios = compute_bootstrap_ratios(training, draw_with_progress())
    if resampler.is_balanced(resample_count):
        # The resamples have the moments of all halves, so the variance needs no Bessel correction.
        degrees_of_freedom = float(resampler.degrees_of_freedom)
        signed_correction = design.sign / np.sqrt(1 - 1 / resample_count)
    else:
        # Independent resamples add Monte Carlo error to both the mean and the standard deviation.
        degrees_of_freedom = 1 / (1 / resampler.degrees_of_freedom + 1 / (resample_count - 1))
        signed_correction = design.sign / np.sqrt(1 + 1 / resample_count)
    maps = {
        kind: ZMap.from_t_statistics(signed_correction * ratio, degrees_of_freedom) for kind, ratio in ratios.items()
    }
    confound_names = tuple(training.confounds.names) if training.confounds else ()
    return Bootstrap(maps, resample_count, resampler.unit, fdr, confound_names)


def compute_bootstrap_ratios(training: FinalFit, resamples: Iterable[Array]) -> dict[str, Array]:
    """Compute each feature's mean over standard deviation, across refits of `training`.

    Parameters
    ----------
    training : FinalFit
    resamples : iterable of arrays
        The indices into `training.y` of each resample's rows.

    Returns
    -------
    dict
        "weights" and "pattern" → (maps, features).
    """
    # The weights apply to z-scores, so z-scoring is not refitted.
    full_pipeline = training.tuner.pipeline
    preprocessing = [step for step in full_pipeline.preprocessing if not isinstance(step, Zscore)]
    pipeline = Pipeline(full_pipeline.named_steps, full_pipeline.method, preprocessing)

    rows = training.fitted.get_feature_rows()
    X = rows.X
    bases = [X] if rows.noise is None else [X, rows.noise]
    weight_accumulator: MapAccumulator = WelfordAccumulator()
    coordinates_to_coefficients = None
    if pipeline.inner_products and is_wide(sum(map(len, bases)), X.shape[1]):
        coordinates = Coordinates(X, np.arange(len(X)), rows.noise)
        rows = replace(
            rows, X=coordinates.row_coordinates, noise=None if rows.noise is None else coordinates.extra_coordinates
        )
        weight_accumulator = CoefficientAccumulator(bases)
        coordinates_to_coefficients = np.linalg.pinv(
            np.vstack([coordinates.row_coordinates, coordinates.extra_coordinates])
        )
    pattern_accumulator = _create_covariance_accumulator(X)
    difference_accumulator = _create_covariance_accumulator(X)

    confounds = training.confounds
    for row_indices in resamples:
        y = training.y[row_indices]
        is_labeled = y >= 0
        resample = _take_resample(rows, row_indices)
        if confounds:
            resample = replace(resample, X=confounds.compute_residuals(resample.X, row_indices, is_labeled))
        fitted = pipeline.fit(resample, y, training.parameters)
        linear = fitted.compute_weights()
        assert linear is not None
        decisions = fitted.decisions[is_labeled]
        decision_scale = decisions.std(axis=0).clip(1e-12)

        # A fit's scale says nothing about where its signal lies, so it is divided out. With few features, however,
        # the scale is much of the map, and is retained.
        weights = linear.weights / decision_scale[:, None] if is_wide(*X.shape) else linear.weights
        if coordinates_to_coefficients is not None:
            weights = weights @ coordinates_to_coefficients
        weight_accumulator.add_maps(weights)

        labeled_indices = row_indices[is_labeled]
        targets = encode_class_signs(y[is_labeled], y.max() + 1)
        if confounds:
            decisions = confounds.compute_residuals(decisions, labeled_indices)
            targets = confounds.compute_residuals(targets.astype(float), labeled_indices)
        pattern_accumulator.add_maps(_compute_covariance_weights(decisions / decision_scale, labeled_indices, len(X)))
        difference_accumulator.add_maps(_compute_covariance_weights(targets, labeled_indices, len(X)))

    is_varying = np.ptp(X, axis=0) > 0  # The maps of a constant feature are rounding errors.
    pattern_ratio = _compute_ratio(pattern_accumulator, is_varying)
    difference_ratio = _compute_ratio(difference_accumulator, is_varying)
    # A pattern also contains the noise that a feature shares with the decision value. So its ratio is bounded by that
    # of the class difference.
    pattern_ratio = pattern_ratio.clip(np.minimum(difference_ratio, 0), np.maximum(difference_ratio, 0))
    return {"weights": _compute_ratio(weight_accumulator, is_varying), "pattern": pattern_ratio}


def _create_covariance_accumulator(X: Array) -> MapAccumulator:
    # For tall data, a map is far smaller than its coefficients on the rows.
    return WelfordAccumulator(X) if is_tall(*X.shape) else CoefficientAccumulator([X])


def _take_resample(rows: Rows, row_indices: Array) -> Rows:
    """Select rows, and drop the covariate columns of the subjects that are absent."""
    resample = rows.take(row_indices)
    nonzero_columns = np.flatnonzero(abs(resample.nuisance).sum(axis=0))
    return replace(resample, nuisance=resample.nuisance[:, nonzero_columns])


def _compute_covariance_weights(values: Array, row_indices: Array, row_count: int) -> Array:
    """Return row weights (k, row_count) that give each feature's covariance with `values` (q, k) at `row_indices`."""
    row_weights = np.zeros((row_count, values.shape[1]))
    np.add.at(row_weights, row_indices, (values - values.mean(axis=0)) / len(values))
    return row_weights.T


def _compute_ratio(accumulator: MapAccumulator, is_varying: Array) -> Array:
    mean, deviation = accumulator.compute_moments()
    return np.divide(mean, deviation, out=np.zeros_like(mean), where=is_varying & (deviation > 0))
