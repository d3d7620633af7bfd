"""A factory of per-unit scores for tests of the statistics."""

import numpy as np

from tlbench.evaluation.statistics import UnitScores


def make_unit_scores(correct_counts, row_count=10, first_unit=0):
    return UnitScores(
        np.arange(len(correct_counts)) + first_unit,
        np.asarray(correct_counts, float),
        np.full(len(correct_counts), float(row_count)),
    )
