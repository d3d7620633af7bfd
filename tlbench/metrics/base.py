"""What a model predicted, and the contract of a metric that scores it."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from tlbench.solvers.svm.solver import predict_codes
from tlbench.utils.arrays import Array

CONFIDENCE_LEVEL = 0.95
# Units share training sets, so the variance between them underestimates that of a score. This factor was chosen on
# other simulated designs than those of `python -m benchmarks calibration`, which measures the resulting coverage.
INTERVAL_INFLATION = 1.5


class Predictions(NamedTuple):
    """The output of one model, or of a batch of models, for the same rows.

    Attributes
    ----------
    codes : (..., n)
        Predicted class codes.
    decisions : (..., n, k) or None
        Decision values. For two classes k is 1, and positive values stand for class 1.
    """

    codes: Array
    decisions: Array | None = None

    @classmethod
    def from_decisions(cls, decisions: Array) -> Self:
        """Predict the class with the highest decision value."""
        return cls(predict_codes(decisions), decisions)

    def select_rows(self, indices: Array) -> "Predictions":
        """Return the predictions of the rows that `indices` selects."""
        decisions = None if self.decisions is None else self.decisions[..., indices, :]
        return Predictions(self.codes[..., indices], decisions)


class Estimate(NamedTuple):
    """A score or a difference of scores, with its confidence interval."""

    value: float
    low: float
    high: float
    units: int
    p_value: float = np.nan


class ScoreMoments(NamedTuple):
    """A score with its variance between independent units, such as subjects."""

    mean: float
    variance: float
    unit_count: int
    row_count: float


class Metric(ABC):
    """A measure of prediction quality. A subclass needs only `name`, `label` and `score`.

    Attributes
    ----------
    name : str
        The key of its values in results and in MLflow.
    label : str
        Its name in tables and sentences.
    greater_is_better : bool
    """

    name: str
    label: str
    greater_is_better: bool = True

    @abstractmethod
    def score(self, y: Array, predictions: Predictions, mask: Array | None = None) -> Array:
        """Score a batch of predictions.

        Parameters
        ----------
        y : (n,)
            True class codes.
        predictions : Predictions
            With codes of shape (..., n).
        mask : (..., n) boolean, optional
            The rows to score, broadcast against the predictions. All rows by default.

        Returns
        -------
        (...) array
        """

    def score_rows(self, y: Array, predictions: Predictions) -> Array:
        """Return each row's contribution (n,), whose mean is the score. Intervals and paired tests use these.

        The default is the jackknife, which scores n subsets. Override it where a closed form exists.
        """
        indices = np.arange(len(y))
        leave_one_out = np.array([self.score(y, predictions, indices != index) for index in indices])
        return self.score(y, predictions) + (len(y) - 1) * (leave_one_out.mean() - leave_one_out)

    def compute_interval(self, moments: ScoreMoments, null_value: float = np.nan) -> Estimate:
        """Return Student's interval, and the two-sided p-value against `null_value`."""
        mean, variance, unit_count, _ = moments
        if unit_count < 2:
            return Estimate(mean, -np.inf, np.inf, unit_count, 1.0)
        standard_error = max(np.sqrt(INTERVAL_INFLATION * variance), 1e-300)
        half_width = stdtrit(unit_count - 1, (1 + CONFIDENCE_LEVEL) / 2) * standard_error
        p_value = 2 * stdtr(unit_count - 1, -abs(mean - null_value) / standard_error)
        return Estimate(mean, mean - half_width, mean + half_width, unit_count, p_value)


class ProportionMetric(Metric):
    """A metric whose values are proportions of rows or of pairs."""

    def compute_interval(self, moments: ScoreMoments, null_value: float = np.nan) -> Estimate:
        """Return Wilson's interval at the effective sample size, which stays in [0, 1] and never has zero width."""
        mean, variance, unit_count, row_count = moments
        if unit_count < 2:
            return Estimate(mean, 0.0, 1.0, unit_count, 1.0)
        effective_size = row_count / INTERVAL_INFLATION
        if variance > 1e-20:
            effective_size = min(mean * (1 - mean) / (INTERVAL_INFLATION * variance), row_count)
        shrinkage = stdtrit(unit_count - 1, (1 + CONFIDENCE_LEVEL) / 2) ** 2 / effective_size
        center = mean + shrinkage / 2
        half_width = np.sqrt(shrinkage * (mean * (1 - mean) + shrinkage / 4))
        low = max((center - half_width) / (1 + shrinkage), 0.0)
        high = min((center + half_width) / (1 + shrinkage), 1.0)
        null_error = np.sqrt(null_value * (1 - null_value) / effective_size)
        p_value = 2 * stdtr(unit_count - 1, -abs(mean - null_value) / null_error)
        return Estimate(mean, low, high, unit_count, p_value)
