"""A result is the same whether it was just computed or read from MLflow."""

import shutil

import pandas as pd
from optuna.distributions import CategoricalDistribution, FloatDistribution

import tlbench
from tests.helpers import make_data

OPTIONS = {"repeats": 1, "folds": 2, "inner_splits": 2, "workers": 0}


def test_computed_and_reused_results_are_equal(working_directory):
    options = {"set": {"dim": [2, 3], "mu": 1}, "permutations": 1, **OPTIONS}
    (computed,) = tlbench.sweep(make_data(), "tca", "A->B", **options)
    (reused,) = tlbench.sweep(make_data(), "tca", "A->B", **options)
    assert (computed.reused, reused.reused) == (False, True)
    assert computed.to_json() == reused.to_json()
    for name in ("folds", "trials", "predictions", "permutations"):
        pd.testing.assert_frame_equal(getattr(computed, name), getattr(reused, name), check_dtype=False)
    assert computed.folds["param_C"].dtype.kind in "if"


def test_result_is_complete_without_mlflow(working_directory):
    (result,) = tlbench.sweep(make_data(), "svm", "A->B", **OPTIONS)
    shutil.rmtree("mlruns")
    assert len(result.predictions) == 40
    assert len(result.study().trials) == len(result.trials) / 2


def test_study_has_the_searched_distributions(working_directory):
    search_space = {"C": FloatDistribution(1e-4, 1e5, log=True), "lam": [3.0]}
    expected = {"C": search_space["C"], "lam": CategoricalDistribution([3.0])}
    for _ in ("computed", "reused"):
        (result,) = tlbench.sweep(make_data(), "disvm", "A->B", set=search_space, search="random", trials=3, **OPTIONS)
        assert [trial.distributions for trial in result.study(1).trials] == [expected] * 3
