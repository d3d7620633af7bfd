"""The primary metric, and the ranking of methods that every table, figure and leaderboard shares."""

from typing import NamedTuple, Self

import pandas as pd

from tlbench.metrics.base import Metric
from tlbench.metrics.classification import ACCURACY

PRIMARY_METRIC: Metric = ACCURACY
"""The metric that tables lead with and that methods are ranked by."""

_SCORE_DECIMALS = 14  # Removes the dependence of a mean on the order of summation.
_TIE_DECIMALS = 12  # Scores that are equal to this many decimals tie.


class ScoreKeys(NamedTuple):
    """The keys under which a run stores a metric's score and the values that accompany it."""

    score: str
    std: str
    low: str
    high: str
    inductive: str
    """The score of rows that are predicted one at a time."""
    null: str
    """The score on pure noise."""
    confound: str
    """The score of the site and covariates, without any feature."""

    @classmethod
    def from_metric(cls, metric: Metric) -> Self:
        """Derive the keys from `metric.name`."""
        name = metric.name
        return cls(
            score=name,
            std=f"{name}_std",
            low=f"{name}_low",
            high=f"{name}_high",
            inductive=f"{name}_alone",
            null=f"null_{name}",
            confound=f"confound_{name}",
        )


def format_heading(metric: Metric) -> str:
    """Return `metric.label` for the start of a heading or a sentence."""
    return metric.label[0].upper() + metric.label[1:]


def get_direction(metric: Metric) -> int:
    """Return 1 or -1: the sign of a difference of scores that is an improvement."""
    return 1 if metric.greater_is_better else -1


def average_scores(scores: pd.DataFrame) -> pd.Series:
    """Return the mean of each row of `scores`, or NaN for a row with a missing value."""
    return scores.mean(axis=1, skipna=False).round(_SCORE_DECIMALS)


def rank_methods(scores: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Rank methods by their mean score.

    Parameters
    ----------
    scores : DataFrame
        Methods × tasks, or methods × datasets.
    metric : Metric
        Determines whether greater scores are better.

    Returns
    -------
    DataFrame
        A row for each method, the best first, with the columns `score` and `mean_rank` (1 is best). Tied methods keep
        their order in `scores`. A method with a missing score comes last, with NaN in both columns.
    """
    ascending = not metric.greater_is_better
    ranks = scores.dropna().round(_TIE_DECIMALS).rank(ascending=ascending)
    ranking = pd.DataFrame({"score": average_scores(scores), "mean_rank": ranks.mean(axis=1)}, index=scores.index)
    return ranking.sort_values("score", ascending=ascending, kind="stable", key=lambda mean: mean.round(_TIE_DECIMALS))
