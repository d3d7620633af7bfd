import io
import json

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from tlbench.config import EvaluationSettings
from tlbench.methods.grids import Range, format_value
from tlbench.methods.space import SearchSpace
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.model_selection.search import run_search, serialize_distributions
from tlbench.model_selection.studies import build_study

SPACE = SearchSpace(
    (
        {"C": Range(1 / 3, 200 / 3, log=True), "dim": Range(2, 8, step=3), "kernel": ("linear",)},
        {"weight": (None, "balanced", 0.5), "normalize": (False, True), "rate": Range(0.1, 0.7, step=0.2)},
    ),
    {"C": 1.0, "dim": 2, "kernel": "linear", "weight": None, "normalize": False, "rate": 0.1, "unsearched": 3},
    {},
)


def build_table(parameter_sets, **columns):
    """Return a table of fold 0 as it is read from a CSV artifact."""
    rows = [{PARAMETER_PREFIX + name: format_value(value) for name, value in row.items()} for row in parameter_sets]
    return pd.read_csv(io.StringIO(pd.DataFrame(rows).assign(repeat=0, fold=0, **columns).to_csv(index=False)))


def search_and_tabulate(space, settings):
    def score_candidates(candidates):
        return [candidate["dim"] / 10 + (candidate["C"] > 5) / 10 for candidate in candidates]

    best_parameters, trials = run_search(space, dict, score_candidates, settings, 0)
    stages, parameter_sets, scores = zip(*trials)
    return build_table(parameter_sets, stage=stages, inner_score=scores), build_table([best_parameters]).iloc[0]


@pytest.mark.parametrize("search", ["staged", "tpe"])
def test_rebuilt_study_has_searched_distributions_and_params(monkeypatch, search):
    studies = []
    create_study = optuna.create_study

    def record_study(**options):
        studies.append(create_study(**options))
        return studies[-1]

    monkeypatch.setattr(optuna, "create_study", record_study)
    settings = EvaluationSettings(search=search)
    trials, fold = search_and_tabulate(SPACE, settings)
    distributions = json.loads(json.dumps(serialize_distributions(SPACE, settings)))
    rebuilt = build_study(trials, fold, "name", distributions)

    assert len(rebuilt.trials) == len(studies[0].trials)
    for actual, expected in zip(rebuilt.trials, studies[0].trials):
        assert actual.distributions == expected.distributions
        assert actual.params == pytest.approx(expected.params)
        assert actual.value == pytest.approx(expected.value)
    assert rebuilt.best_trial.distributions["kernel"] == CategoricalDistribution(["linear"])
    assert rebuilt.best_params["C"] == pytest.approx(fold["param_C"])


def test_default_outside_searched_range_is_omitted_from_trials():
    space = SearchSpace(({"dim": (2, 8)}, {"C": Range(10.0, 100.0)}), {"dim": 2, "C": 1.0}, {})
    settings = EvaluationSettings()
    study = build_study(*search_and_tabulate(space, settings), "name", serialize_distributions(space, settings))
    assert [trial.params for trial in study.trials[:3]] == [{"dim": 2}, {"dim": 8}, {"dim": 8, "C": 10.0}]
    assert study.best_params == {"dim": 8, "C": 10.0}


def test_inferred_distributions_keep_single_valued_parameters():
    parameter_sets = [{"C": C, "dim": 20, "kernel": "linear"} for C in (0.01, 1.0, 100.0)]
    trials = build_table(parameter_sets, stage=0, inner_score=np.array([0.5, 0.7, 0.7]))
    study = build_study(trials, build_table(parameter_sets[2:]).iloc[0], "name", None)
    assert study.best_params == parameter_sets[2]
    assert study.best_trial.distributions == {
        "C": FloatDistribution(0.01, 100, log=True),
        "dim": IntDistribution(20, 20),
        "kernel": CategoricalDistribution(["linear"]),
    }
