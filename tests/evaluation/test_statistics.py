"""Intervals, paired tests and their calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.calibration import DESIGNS, estimate_rates
from tests.evaluation.unit_scores import make_unit_scores
from tests.helpers import evaluate_sweep, make_data
from tlbench.evaluation.statistics import UnitScores, adjust_holm, estimate_difference, estimate_score


@pytest.mark.slow
def test_error_rates_are_calibrated():
    rates = estimate_rates(DESIGNS["40 subjects, new-subject"]._replace(effect=0.25), dataset_count=40, n_jobs=1)
    assert rates[["permutation null", "paired equal null", "paired equal real"]].max() <= 0.125
    assert rates[["covered null", "covered real"]].min() >= 0.875
    assert rates[["permutation real", "paired real"]].min() >= 0.7


def test_paired_test_is_t_test_with_doubled_variance():
    a, b = np.random.default_rng(0).uniform(3, 9, (2, 15)) + np.array([[1], [0]])
    t = stats.ttest_rel(a, b).statistic / np.sqrt(2)
    assert estimate_difference([make_unit_scores(a)], [make_unit_scores(b)]).p_value == pytest.approx(
        2 * stats.t.sf(abs(t), 14)
    )


def test_subject_in_two_tasks_counts_once():
    a, b = np.random.default_rng(0).uniform(3, 9, (2, 15))
    single_task = estimate_difference([make_unit_scores(a)], [make_unit_scores(b)])
    assert estimate_difference([make_unit_scores(a)] * 2, [make_unit_scores(b)] * 2) == pytest.approx(single_task)
    assert (
        estimate_difference(
            [make_unit_scores(a), make_unit_scores(a, first_unit=15)],
            [make_unit_scores(b), make_unit_scores(b, first_unit=15)],
        ).p_value
        < single_task.p_value
    )


def test_zero_variance_scores_keep_uncertainty():
    assert estimate_score([make_unit_scores([10] * 5)]).low < 0.9
    assert estimate_difference([make_unit_scores([9] * 4)], [make_unit_scores([8] * 4)]).p_value == 0.125
    assert estimate_difference([make_unit_scores([9] * 4)], [make_unit_scores([9] * 4)]).p_value == 1


def test_repeats_do_not_narrow_interval():
    single_repeat = evaluate_sweep(make_data(effect=0.15)).tables["predictions"]
    ten_repeats = pd.concat([single_repeat.assign(repeat=i) for i in range(10)])
    assert estimate_score([UnitScores.from_predictions(ten_repeats, "subject")])[:4] == pytest.approx(
        estimate_score([UnitScores.from_predictions(single_repeat, "subject")])[:4]
    )


def test_holm_adjustment():
    assert adjust_holm([0.01, 0.04, 0.03, 0.005, 0.9]).tolist() == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_interval_is_wilson_with_variance_inflated_by_half():
    correct_counts = np.random.default_rng(0).uniform(3, 10, 15)
    mean = correct_counts.mean() / 10
    t = stats.t.ppf(0.975, 14)
    effective_size = mean * (1 - mean) / (1.5 * stats.sem(correct_counts / 10) ** 2)
    estimate = estimate_score([make_unit_scores(correct_counts)])
    for bound in (estimate.low, estimate.high):
        assert abs(bound - mean) == pytest.approx(t * np.sqrt(bound * (1 - bound) / effective_size))
