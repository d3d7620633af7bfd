import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.visualization import matplotlib as plots
from sklearn import metrics as sk
from sklearn.svm import SVC

from tests.helpers import REGISTRY, evaluate_sweep, make_data, plan_sweep
from tlbench import DISVM, InputError
from tlbench.config import EvaluationSettings
from tlbench.methods.space import build_search_space
from tlbench.model_selection.search import run_search
from tlbench.solvers.svm import solver


def search_disvm(score, overrides=None, **settings):
    """Search DI-SVM's space with the objective `score(C, lam)`."""

    def score_candidates(candidates):
        return [score(candidate["C"], candidate["lam"]) for candidate in candidates]

    space = build_search_space(REGISTRY.build_pipeline("disvm"), overrides or {})
    return run_search(space, dict, score_candidates, EvaluationSettings(**settings), 0)


def test_stage_starts_from_best_parameters_and_ties_go_to_earliest_value():
    best, trials = search_disvm(lambda C, lam: (C >= 10) + (lam <= 10))
    assert (best["C"], best["lam"]) == (10, 10)
    assert [(trial.parameters["C"], trial.parameters["lam"]) for trial in trials] == [
        *((10.0**power, 1000) for power in range(-3, 5)),
        *((10, lam) for lam in (100, 10, 1, 0.1)),
    ]


def test_list_override_replaces_grid_and_sets_initial_value():
    best, trials = search_disvm(lambda C, lam: 0, {"lam": "1,100,10,0.1,0.01"})
    assert [trial.parameters["lam"] for trial in trials] == [1] * 8 + [100, 10, 0.1, 0.01]
    assert (best["C"], best["lam"]) == (0.001, 1)


def test_grid_search_covers_cartesian_product():
    best, trials = search_disvm(lambda C, lam: (C, lam) == (100, 1), search="grid")
    assert (best["C"], best["lam"], len(trials)) == (100, 1, 40)


@pytest.mark.parametrize("search", ["tpe", "random"])
def test_sampled_search_is_seeded_and_returns_best_trial(search):
    first, second = (
        search_disvm(lambda C, lam: -abs(np.log10(C * lam) - 2), search=search, trials=15) for _ in range(2)
    )
    assert first == second
    best, trials = first
    assert len(trials) == 15
    assert next(trial.score for trial in trials if trial.parameters == best) == max(trial.score for trial in trials)


@pytest.mark.parametrize("method", ["disvm", "svm"])
def test_search_matches_explicit_nested_loop(method):
    data = make_data(effect=0.15, features=150)
    sweep = plan_sweep(data, method)
    summary = evaluate_sweep(data, method)
    X = data.X / np.sqrt(data.X.var(axis=0).sum())
    y = sweep.design.y
    covariates = sweep.design.layout.covariates

    def fit_estimator(train, parameters):
        if method == "svm":
            return SVC(kernel="linear", tol=1e-8, **parameters).fit(X[train], y[train])
        return DISVM(**parameters).fit(X, y, covariates, train)

    def score_candidate(fold, candidate):
        scores = [
            sk.balanced_accuracy_score(y[validation], fit_estimator(train, candidate).predict(X[validation]))
            for train, validation in zip(fold.inner_train, fold.inner_test)
        ]
        return np.mean(scores)

    def select_best(fold, candidates):
        scores = [score_candidate(fold, candidate) for candidate in candidates]
        return candidates[np.argmax(np.round(scores, 9))]

    for fold_index in range(5):
        fold = sweep.design.fold_generator.build_fold(y, fold_index)
        parameters = select_best(
            fold,
            [{"C": 10.0**power, **({"lam": 1000} if method == "disvm" else {})} for power in range(-3, 5)],
        )
        if method == "disvm":
            parameters = select_best(fold, [{**parameters, "lam": lam} for lam in (1000, 100, 10, 1, 0.1)])
        assert {name: float(summary.tables["folds"][f"param_{name}"][fold_index]) for name in parameters} == parameters
        decisions = summary.tables["predictions"].query("fold == @fold_index")["decision"]
        np.testing.assert_allclose(
            decisions, fit_estimator(fold.train, parameters).decision_function(X[fold.test]), atol=1e-4
        )


def test_sweep_metrics_match_sklearn():
    summary = evaluate_sweep(make_data(cell=(0, 0, 0, 1), effect=0.15, subjects=11), repeats=3)
    table = summary.tables["predictions"]

    def score_groups(columns, score, column):
        return [score(group["label"], group[column]) for _, group in table.groupby(columns)]

    expected = {
        "accuracy": np.mean(score_groups("repeat", sk.accuracy_score, "predicted")),
        "accuracy_std": np.std(score_groups("repeat", sk.accuracy_score, "predicted")),
        "balanced_accuracy": np.mean(score_groups("repeat", sk.balanced_accuracy_score, "predicted")),
        "roc_auc": np.mean(score_groups(["repeat", "fold"], sk.roc_auc_score, "decision")),
        "cell_auc": np.mean(score_groups(["repeat", "subject"], sk.roc_auc_score, "decision")),
    }
    assert {name: summary.metrics[name] for name in expected} == pytest.approx(expected)


def test_three_classes_are_decoded():
    summary = evaluate_sweep(make_data(cell=("cat", "dog", "eel")))
    assert summary.metrics["accuracy"] > 0.9
    assert summary.metrics["chance"] == pytest.approx(1 / 3)
    assert "decision_eel" in summary.tables["predictions"]


def test_multiclass_auc_is_one_versus_rest():
    summary = evaluate_sweep(make_data(cell=("cat", "dog", "eel"), effect=0.15))
    by_fold = [
        np.mean([sk.roc_auc_score(group["label"] == name, group[f"decision_{name}"]) for name in ("cat", "dog", "eel")])
        for _, group in summary.tables["predictions"].groupby("fold")
    ]
    assert summary.metrics["roc_auc"] == pytest.approx(np.mean(by_fold))


@pytest.mark.parametrize("search", ["staged", "grid", "tpe"])
def test_all_trials_are_recorded_in_one_maximizing_study(monkeypatch, search):
    studies = []
    create_study = optuna.create_study

    def record_study(**options):
        studies.append(create_study(**options))
        return studies[-1]

    monkeypatch.setattr(optuna, "create_study", record_study)
    best, trials = search_disvm(lambda C, lam: -abs(np.log10(C) - 1) - abs(np.log10(lam) - 2) / 7, search=search)
    (study,) = studies
    assert [trial.value for trial in study.trials] == [trial.score for trial in trials]
    assert study.best_params == {"C": best["C"], "lam": best["lam"]} == {"C": 10, "lam": 100}


@pytest.mark.parametrize("override", [FloatDistribution(0.01, 100, log=True), "0.01..100:log"])
def test_continuous_range_is_sampled_by_tpe_and_discretized_by_staged_search(override):
    def score(C, lam):
        return -abs(np.log10(C) - 0.3)

    best, trials = search_disvm(score, {"C": override, "lam": 1}, search="tpe", trials=40)
    assert len({trial.parameters["C"] for trial in trials}) == 40
    assert best["C"] == pytest.approx(10**0.3, rel=0.2)
    _, trials = search_disvm(score, {"C": override, "lam": 1})
    assert [trial.parameters["C"] for trial in trials] == pytest.approx(np.logspace(-2, 2, 9))


def test_integer_and_categorical_distributions_are_searched():
    overrides = {"dim": IntDistribution(2, 8, step=3), "classifier": CategoricalDistribution(["knn"]), "mu": 1}
    for options in ({}, {"search": "random", "trials": 20}):
        trials = evaluate_sweep(make_data(), "tca", set=overrides, **options).tables["trials"]
        assert set(trials["param_dim"]) == {"2", "5", "8"}


@pytest.mark.parametrize(
    ("override", "message"),
    [("5..1", "must be increasing"), ("0..1:log", "above 0"), ("-1..1", "positive"), ("1..2:0", "read")],
)
def test_invalid_range_is_rejected(override, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(make_data(), set={"C": override})


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.slow
def test_custom_sampler_runs_and_stops_when_exhausted(sweep):
    samplers = [optuna.samplers.GridSampler({"C": [0.1, 10.0]}, seed=0), optuna.samplers.BruteForceSampler(0)]
    samplers += [optuna.samplers.NSGAIISampler(seed=seed) for seed in (0, 1)]
    results = [sweep(make_data(), "svm", "A->B", search=sampler, trials=12)[0] for sampler in samplers]
    assert [len(result.trials) / 5 for result in results] == [2, 8, 12, 12]
    assert len({result.run.params["search"] for result in results}) == 4


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.slow
def test_fold_study_holds_trials_and_supports_optuna_plots(sweep):
    for _ in ("fresh", "reused"):
        (result,) = sweep(make_data(effect=0.2), "tca", "A->B", inner_splits=2)
        for fold_index, fold in result.folds.iterrows():
            study = result.study(fold_index)
            assert len(study.trials) == (result.trials["fold"] == fold_index).sum()
            assert study.best_value == pytest.approx(fold["inner_score"])
            assert study.best_params.keys() >= {"C", "dim", "mu", "classifier"}
            assert all(fold[f"param_{name}"] == value for name, value in study.best_params.items())
    assert result.reused
    for plot in (plots.plot_optimization_history, plots.plot_slice, plots.plot_param_importances):
        assert plot(study) is not None
    with pytest.raises(InputError, match="numbered 0 to 4"):
        result.study(5)


@pytest.mark.parametrize("method", ["disvm", "pca"])
def test_cvxopt_solver_override_reaches_sweep(monkeypatch, method):
    data = make_data(effect=0.2)
    overrides = {"C": 1, "dim": 5, "classifier": "linear"} if method == "pca" else {"C": 1}
    expected = evaluate_sweep(data, method, set=overrides, inner_splits=1).tables["predictions"]["decision"]
    monkeypatch.setattr(solver, "solve_path", None)
    summary = evaluate_sweep(data, method, set=overrides | {"solver": "cvxopt"}, inner_splits=1)
    np.testing.assert_allclose(summary.tables["predictions"]["decision"], expected, atol=1e-4)


@pytest.mark.parametrize("error_class", [InputError, KeyboardInterrupt])
def test_objective_error_propagates_without_optuna_log_messages(error_class, monkeypatch):
    log_records = []
    monkeypatch.setattr(optuna.logging.get_logger("optuna.study._optimize"), "handle", log_records.append)

    def raise_error(C, lam):
        raise error_class("objective failed")

    with pytest.raises(error_class, match="objective failed"):
        search_disvm(raise_error, search="tpe")
    assert not log_records
