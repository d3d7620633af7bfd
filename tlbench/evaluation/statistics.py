"""Confidence intervals and paired tests with the subject as the sampling unit.

Repeats are averaged within each subject first, because they are not new samples. Subjects share training sets, so
the variance between them is inflated. `python -m benchmarks calibration` measures the resulting error rates.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from tlbench.metrics.base import CONFIDENCE_LEVEL, Estimate, Metric, Predictions, ScoreMoments
from tlbench.metrics.classification import ACCURACY, compute_concordance
from tlbench.model_selection.protocols import Protocol
from tlbench.solvers.groups import combine_codes, split_indices_by_group
from tlbench.utils.arrays import Array

SIGNIFICANCE_LEVEL = 0.05
PAIRED_INFLATION = 2.0  # Chosen like INTERVAL_INFLATION, for differences.


class UnitScores(NamedTuple):
    """A sweep's held-out scores by sampling unit, averaged over repeats.

    Attributes
    ----------
    units : (m,)
        Sorted names.
    totals : (m,)
        The sum of each unit's row scores. For accuracy, its number of correct rows.
    row_counts : (m,)
    design_effect : float
        The factor by which the variance grows because units that are held out together err together.
    """

    units: Array
    totals: Array
    row_counts: Array
    design_effect: float = 1.0

    @classmethod
    def from_predictions(
        cls, predictions: pd.DataFrame, protocol: str, column: str = "predicted", metric: Metric = ACCURACY
    ) -> Self:
        """Score the `column` of a table of held-out predictions."""
        unit_codes, units = pd.factorize(predictions[get_unit_column(predictions, protocol)], sort=True)
        class_codes, _ = pd.factorize(pd.concat([predictions["label"], predictions[column]]))
        y, predicted = np.split(class_codes, 2)
        row_scores = metric.score_rows(y, Predictions(predicted))
        repeat_count = predictions["repeat"].nunique()
        return cls(
            units=np.array(units.tolist()),
            totals=np.bincount(unit_codes, row_scores) / repeat_count,
            row_counts=np.bincount(unit_codes) / repeat_count,
            design_effect=_estimate_design_effect(predictions, unit_codes, row_scores),
        )


def pool_scores(tasks: Sequence[UnitScores]) -> UnitScores:
    """Join the rows of several targets into one sample."""
    units, unit_codes = np.unique(np.concatenate([task.units for task in tasks]), return_inverse=True)
    return UnitScores(
        units=units,
        totals=np.bincount(unit_codes, np.concatenate([task.totals for task in tasks])),
        row_counts=np.bincount(unit_codes, np.concatenate([task.row_counts for task in tasks])),
        design_effect=max(task.design_effect for task in tasks),
    )


def _estimate_design_effect(predictions: pd.DataFrame, unit_codes: Array, row_scores: Array) -> float:
    """Compare the variance between matched sets with that between units.

    A method that removes a site's mean classifies that site's held-out patient and control both correctly or both
    incorrectly.
    """
    if "stratum" not in predictions:
        return 1.0
    repeats = predictions["repeat"].to_numpy()
    residuals = row_scores - row_scores.mean()
    unit_strata = predictions["stratum"].groupby(unit_codes).transform("min").to_numpy()
    set_sums = np.bincount(combine_codes(repeats, predictions["fold"].to_numpy(), unit_strata), residuals)
    unit_sums = np.bincount(combine_codes(repeats, unit_codes), residuals)
    set_count = len(set_sums) / (repeats.max() + 1)
    if set_count <= 1 or not unit_sums.any():
        return 1.0
    return max(1.0, set_sums @ set_sums * set_count / (set_count - 1) / (unit_sums @ unit_sums))


def get_unit_column(predictions: pd.DataFrame, protocol: str) -> str:
    """Return the column of `predictions` whose groups are the sampling units."""
    by_subject = Protocol(protocol).splits_subjects and "subject" in predictions
    return "subject" if by_subject and predictions["subject"].nunique() > 1 else "unit"


def score_forced_choices(predictions: pd.DataFrame, protocol: str, y: Array, decisions: Array) -> UnitScores | None:
    """Score how often two held-out rows of one subject and of different classes are ordered correctly.

    A subject's weight is the number of pairs that can be formed without using a row twice. Return None unless most
    units have such a pair.
    """
    unit_codes, units = pd.factorize(predictions[get_unit_column(predictions, protocol)], sort=True)
    subject_codes = pd.factorize(predictions["subject"])[0] if "subject" in predictions else unit_codes
    class_scores = np.hstack([np.zeros_like(decisions), decisions]) if decisions.shape[1] == 1 else decisions
    totals = np.zeros(len(units))
    pair_counts = np.zeros(len(units))
    groups = combine_codes(predictions["repeat"].to_numpy(), predictions["fold"].to_numpy(), unit_codes, subject_codes)
    for rows in split_indices_by_group(groups):
        unit = unit_codes[rows[0]]
        classes, counts = np.unique(y[rows], return_counts=True)
        for (first, first_count), (second, second_count) in combinations(zip(classes, counts), 2):
            margins = class_scores[rows, second] - class_scores[rows, first]
            weight = min(first_count, second_count) / (len(classes) - 1)
            totals[unit] += weight * compute_concordance(margins[y[rows] == second], margins[y[rows] == first])
            pair_counts[unit] += weight
    has_pairs = pair_counts > 0
    if has_pairs.sum() <= len(units) / 2:
        return None
    repeat_count = predictions["repeat"].nunique()
    names = np.array(units.tolist())
    return UnitScores(names[has_pairs], totals[has_pairs] / repeat_count, pair_counts[has_pairs] / repeat_count)


def _compute_moments(tasks: Sequence[UnitScores]) -> ScoreMoments:
    """Return the mean over tasks and its variance before inflation. A subject in several tasks is one unit."""
    means = [task.totals.sum() / task.row_counts.sum() for task in tasks]
    influences = [
        (task.totals - mean * task.row_counts) / task.row_counts.sum() / len(tasks) for task, mean in zip(tasks, means)
    ]
    _, unit_codes = np.unique(np.concatenate([task.units for task in tasks]), return_inverse=True)
    unit_influences = np.bincount(unit_codes, np.concatenate(influences))
    unit_count = len(unit_influences)
    design_effect = np.mean([task.design_effect for task in tasks])
    variance = float(design_effect * unit_influences @ unit_influences) * unit_count / max(unit_count - 1, 1)
    return ScoreMoments(float(np.mean(means)), variance, unit_count, sum(task.row_counts.sum() for task in tasks))


def estimate_score(tasks: Sequence[UnitScores], null_value: float = np.nan, metric: Metric = ACCURACY) -> Estimate:
    """Estimate the mean score over tasks, with its interval and its two-sided p-value against `against`."""
    return metric.compute_interval(_compute_moments(tasks), null_value)


def estimate_difference(first: Sequence[UnitScores], second: Sequence[UnitScores], correction: float = 1.0) -> Estimate:
    """Estimate `first` minus `second` on the same folds of the same tasks, with a two-sided corrected t-test.

    The interval excludes 0 exactly when the p-value, multiplied by `correction`, is significant.
    """
    differences = [
        UnitScores(a.units, a.totals - b.totals, a.row_counts, max(a.design_effect, b.design_effect))
        for a, b in zip(first, second, strict=True)
    ]
    mean, variance, unit_count, row_count = _compute_moments(differences)
    mean = round(mean, 12) + 0.0  # Adding zero turns -0.0 into 0.0.
    if unit_count < 2:
        return Estimate(mean, -1.0, 1.0, unit_count, 1.0)
    # Bound the standard error below by the effect of one row, in case all differences are equal.
    standard_error = max(np.sqrt(PAIRED_INFLATION * variance), 1 / row_count)
    # Bound p_value below by the sign test's minimum, 2 ** (1 - nonzero_count).
    nonzero_count = len({unit for task in differences for unit in task.units[np.abs(task.totals) > 1e-12]})
    p_value = 2 * stdtr(unit_count - 1, -abs(mean) / standard_error)
    p_value = min(max(p_value, 2.0 ** (1 - nonzero_count), 1e-300), 1.0)
    alpha = (1 - CONFIDENCE_LEVEL) / correction
    half_width = -stdtrit(unit_count - 1, alpha / 2) * standard_error
    low = max(mean - half_width, -1.0)
    high = min(mean + half_width, 1.0)
    if p_value >= alpha:
        low = min(low, 0.0)
        high = max(high, 0.0)
    return Estimate(mean, low, high, unit_count, p_value)


def tabulate_differences(pairs: Sequence[tuple[Sequence[UnitScores], Sequence[UnitScores]]]) -> pd.DataFrame:
    """Tabulate paired differences with Holm's p-values, and with intervals widened to agree with those."""
    p_values = np.array([estimate_difference(*pair).p_value for pair in pairs])
    corrections = adjust_holm(p_values, cap=np.inf) / p_values
    estimates = [estimate_difference(*pair, correction) for pair, correction in zip(pairs, corrections)]
    table = pd.DataFrame(estimates, columns=["difference", "low", "high", "units", "p_value"])
    return table.assign(p_holm=adjust_holm(p_values))


def adjust_holm(p_values: Sequence[float] | Array, cap: float = 1.0) -> Array:
    """Adjust p-values by Holm's step-down procedure."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=cap)


def compute_permutation_p_values(scores: Array | float, null_scores: Array) -> Array:
    """Return p-values against `null_scores` (permutations,). For maxima over regions, they are family-wise."""
    exceedance_counts = len(null_scores) - np.searchsorted(np.sort(null_scores), scores - 1e-12)
    return np.where(np.isnan(scores), 1.0, (1 + exceedance_counts) / (1 + len(null_scores)))


def compute_critical_score(null_scores: Array, alpha: float) -> float | None:
    """Return the score to exceed for a permutation p-value of at most `alpha`, or None if none can reach it."""
    max_exceedances = int(alpha * (len(null_scores) + 1) + 1e-9) - 1
    return float(np.sort(null_scores)[-1 - max_exceedances]) if max_exceedances >= 0 else None
