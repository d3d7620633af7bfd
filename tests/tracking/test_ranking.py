"""The ranking of methods by a metric."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from tlbench.metrics.classification import ACCURACY
from tlbench.tracking.ranking import rank_methods

SCORES = pd.DataFrame(
    {"first": [0.9, 0.5, 0.8, 0.6], "second": [np.nan, 0.6, 0.7, 0.9]}, index=["incomplete", "worst", "b", "a"]
)


def test_ties_keep_their_order_and_incomplete_methods_come_last():
    ranking = rank_methods(SCORES, ACCURACY)
    assert ranking.index.tolist() == ["b", "a", "worst", "incomplete"]
    np.testing.assert_array_equal(ranking["score"], [0.75, 0.75, 0.55, np.nan])
    np.testing.assert_array_equal(ranking["mean_rank"], [1.5, 1.5, 3, np.nan])


def test_loss_ranks_in_ascending_order():
    ranking = rank_methods(1 - SCORES, SimpleNamespace(greater_is_better=False))
    assert ranking.index.tolist() == ["b", "a", "worst", "incomplete"]
    np.testing.assert_array_equal(ranking["mean_rank"], [1.5, 1.5, 3, np.nan])
