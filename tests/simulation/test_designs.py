"""No design gives accuracy without signal, and real signal survives. `benchmarks/honesty.py` is the full matrix."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tlbench
from benchmarks.designs import DESIGNS, make_random_design, make_site_design, simulate_dataset
from benchmarks.honesty import evaluate_datasets
from tests.helpers import BUILT_IN, build_sweep_rows, compute_accuracy, evaluate_sweep, make_data, plan_sweep
from tests.simulation.patients import simulate_patients
from tlbench import Dataset, InputError
from tlbench.execution.executor import compute_result
from tlbench.solvers.groups import build_contingency_table

STRONG_CONSTRAINT = {"C": 100, "lam": 1000}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.slow
def test_noise_scores_chance(design):
    """Leakage biases DI-SVM on white noise upward, and an SVM that can distinguish groups downward."""
    for method, offsets, choices in (("disvm", 0, STRONG_CONSTRAINT), ("svm", 1, {"C": 100})):
        results = evaluate_datasets(design, method, offsets, 24, n_jobs=1, overrides=choices)
        assert len(results) > 20
        assert abs(results["accuracy"].mean()) < 0.06
        assert results["interval misses"].mean() < 0.17


class Regress(tlbench.Step):
    """A plugin that regresses out every confound, by name, over all rows."""

    name = "regress"
    inner_products = True

    def fit(self, rows, labels):
        def build_predictors(new):
            columns = [new.design["age"][:, None] if "age" in new.design else np.zeros((len(new), 0))]
            return np.hstack([*columns, new.design["site"][:, None] == np.unique(rows.design["site"])])

        effects = np.linalg.pinv(build_predictors(rows)) @ rows.X
        return lambda new: new.X - build_predictors(new) @ effects


@pytest.mark.parametrize("design", ["10 sites of 3 + 3", "matched on the margins"])
@pytest.mark.slow
def test_plugin_that_removes_confounds_scores_chance(design):
    results = evaluate_datasets(design, tlbench.pipeline(Regress(), "svm"), 0, 60, n_jobs=1, overrides={"C": 100})
    assert abs(results["accuracy"].mean()) < 0.05


@pytest.mark.parametrize("method", ["disvm", "svm"])
@pytest.mark.slow
def test_leaving_one_patient_out_scores_chance(method):
    datasets = (
        simulate_dataset(partial(make_site_design, site_count=1, class_sizes=(6, 6)), seed) for seed in range(30)
    )
    assert (
        abs(np.mean([compute_accuracy(data, method, set={"C": 0.01}, folds="all") for data in datasets]) - 0.5) < 0.07
    )


@settings(max_examples=40)
@given(st.integers(0, 10**6))
@pytest.mark.slow
def test_folds_of_any_design_partition_the_target_and_keep_its_proportions(seed):
    design = plan_sweep(simulate_dataset(make_random_design, seed, feature_count=3), "svm", set={"C": 1}).design
    folds = [design.fold_generator.build_fold(design.y, i) for i in range(len(design.fold_generator))]
    assert (sum(fold.test.astype(int) for fold in folds) == design.is_target).all()
    trainable = design.fold_generator.drop_surplus_labels(design.y)
    proportions = np.bincount(trainable[design.is_target & (trainable >= 0)]) / (trainable[design.is_target] >= 0).sum()
    for fold in folds:
        for train, test in [(fold.train, fold.test), *zip(fold.inner_train, fold.inner_test)]:
            assert test.any()
            assert not np.isin(design.unit[train & design.is_target], design.unit[test]).any()
            counts = np.bincount(design.y[train & design.is_target], minlength=len(proportions))
            assert np.abs(counts - counts.sum() * proportions).max() < 1


def test_matched_subjects_are_held_out_together_and_limit_the_fold_count():
    sweep = plan_sweep(simulate_dataset(DESIGNS["10 sites of 3 + 3"], 0))
    design = sweep.design
    for fold in (design.fold_generator.build_fold(design.y, i) for i in range(5)):
        assert not np.ptp(
            build_contingency_table(design.layout.design["site"][fold.test], design.y[fold.test]), axis=1
        ).any()
        assert (fold.train == ~fold.test).all()
    small_sweep = plan_sweep(simulate_dataset(DESIGNS["3 + 3 people, 4 maps each"], 0))
    assert (small_sweep.design.fold_generator.fold_count, small_sweep.metadata.trained_on) == (
        3,
        "trained on A and 67% of B's subjects",
    )


def test_shuffles_keep_sites_and_ages_matched():
    design = plan_sweep(simulate_dataset(DESIGNS["age-matched"], 0)).design
    rng = np.random.default_rng(0)
    age = design.layout.design["age"]
    shuffles = [design.y[design.shuffler.draw_source_indices(len(age), rng)] for _ in range(30)]
    assert len(np.unique(shuffles, axis=0)) == 30
    assert max(abs(np.corrcoef(age, y)[0, 1]) for y in shuffles) < 0.1
    design = plan_sweep(simulate_dataset(DESIGNS["sites of 8 + 7"], 0)).design
    site = design.layout.design["site"]
    y = design.y[design.shuffler.draw_source_indices(len(design.y), rng)]
    assert (y != design.y).any()
    assert (build_contingency_table(site, y) == build_contingency_table(site, design.y)).all()


@pytest.mark.parametrize("method", sorted(set(BUILT_IN) - {"knn"}))
def test_every_method_decodes_subjects_with_one_row(method):
    assert compute_accuracy(simulate_patients(0, effect=0.6), method, inner_splits=1, folds=3) > 0.8


@pytest.mark.slow
def test_staged_search_recovers_from_uninformative_first_stage():
    datasets = [simulate_patients(seed, prevalence=(0.7, 0.1), age_difference=25, effect=0.4) for seed in range(3)]
    staged, grid = (np.mean([compute_accuracy(data, search=kind) for data in datasets]) for kind in ("staged", "grid"))
    assert staged > max(grid - 0.03, 0.85)


@pytest.mark.parametrize(
    ("step", "confound"), [("combat", {"prevalence": (0.8, 0.2)}), ("residualize", {"age_difference": 20})]
)
@pytest.mark.slow
def test_steps_remove_a_confound_and_keep_an_effect(step, confound):
    def compute_mean_score(method, **options):
        datasets = (simulate_patients(seed, **confound, **options) for seed in range(6))
        return np.mean([evaluate_sweep(data, method, set={"C": 10}).metrics["balanced_accuracy"] for data in datasets])

    assert compute_mean_score("svm") > 0.65
    assert abs(compute_mean_score(f"{step}+svm") - 0.5) < 0.05
    assert compute_mean_score(f"{step}+svm", effect=0.6) > 0.7  # The confounded part of the effect is lost.
    assert compute_accuracy(simulate_patients(0, effect=0.6), f"{step}+svm") > 0.95


@pytest.mark.slow
def test_prevalence_confound_is_reported_and_not_significant():
    results = pd.DataFrame(
        evaluate_sweep(
            replace(simulate_patients(seed, prevalence=(0.8, 0.2)), covariates={}), "svm", set={"C": 1}, permutations=19
        ).metrics
        for seed in range(8)
    )
    assert results["accuracy"].mean() > 0.7
    assert results["confound_accuracy"].mean() > results["accuracy"].mean() - 0.02
    assert (results["p_value"] <= 0.05).sum() <= 1
    assert (results["above_confounds_low"] <= 0).all()
    assert evaluate_sweep(simulate_patients(0, effect=0.6), "svm", set={"C": 1}).metrics["above_confounds_low"] > 0.2


def test_combat_matches_neurocombat():
    neurocombat = pytest.importorskip("neuroCombat")
    data = simulate_patients(0, age_difference=5)
    data.X *= 1 + np.random.default_rng(1).random((6, 100))[np.arange(120) % 6]
    data = replace(
        data,
        samples=data.samples.assign(sex=np.arange(120) // 7 % 2),
        covariates={**data.covariates, "sex": "categorical"},
    )
    sweep = plan_sweep(data, "combat+svm", preprocess="none")
    rows = build_sweep_rows(sweep)
    all_rows = np.ones(120, bool)
    actual = sweep.tuner.pipeline.steps[0].fit(rows, tlbench.Labels(all_rows, sweep.design.y), by=None)(rows)
    expected = neurocombat.neuroCombat(data.X.T, data.samples[["site", "sex", "age"]], "site", ["sex"], ["age"])[
        "data"
    ].T
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("method", ["disvm", "centered-svm"])
@pytest.mark.slow
def test_missing_map_is_reported_and_barely_changes_accuracy(real_data, method):
    data = tlbench.load_dataset("stop-vs-go")
    options = {"task": "A&B->C", "repeats": 4, "inner_splits": 5}
    complete_accuracy = compute_accuracy(data, method, **options)
    for experiment in "AC":
        row = data.samples.index[data.samples["experiment"] == experiment][6]
        sweep = plan_sweep(Dataset(np.delete(data.X, row, axis=0), data.samples.drop(row)), method, **options)
        assert abs(compute_result(sweep).metrics["accuracy"] - complete_accuracy) < 0.05
        assert f"subject ds007/{data.samples['subject'][row]} in {experiment}" in " ".join(sweep.metadata.notes)


def test_source_classes_missing_from_target_are_dropped():
    data = make_data(cell=lambda experiment, _: ("a", "b", "c")[: 2 + (experiment == "A")])
    for method in ("svm", "svm-t"):
        sweep = plan_sweep(data, method)
        assert set(compute_result(sweep).tables["predictions"]["predicted"]) == {"a", "b"}
        assert " ".join(sweep.metadata.notes) == "10 source rows are left out, as B has no class c."


def test_missing_map_preserves_folds_and_training_balance():
    data = make_data(cell=(0, 1))
    complete = plan_sweep(data).design
    incomplete = plan_sweep(Dataset(data.X[:-1], data.samples[:-1])).design
    for index in range(5):
        before, after = (design.fold_generator.build_fold(design.y, index) for design in (complete, incomplete))
        assert (after.test == before.test[:-1]).all()
        assert (after.train == (before.train & (np.arange(40) < 38))[:-1]).all()


def test_counterbalanced_order_does_not_leak_from_sources():
    results = evaluate_datasets(
        "crossover", "disvm-rbf", 1, 12, n_jobs=1, overrides={"C": 100, "gamma": 1, "lam": 1000}
    )
    assert abs(results["accuracy"].mean()) < 0.1
    with pytest.raises(InputError, match="which session had which class"):
        plan_sweep(simulate_dataset(DESIGNS["crossover"], 0), protocol="unsupervised")
    assert plan_sweep(make_data(cell=(0, 1))).design.protocol.name == "subject"  # The same order for all_rows.
