"""Columns without a role cannot produce a finding, whatever their names, and harmless ones need no option."""

import shlex
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tlbench
from tests.helpers import compute_accuracy, evaluate_sweep, make_data, plan_sweep, save_npz, write_images
from tests.simulation.dependent_designs import (
    simulate_features,
    simulate_scan_days,
    simulate_scanners,
    simulate_twins,
)
from tlbench import Dataset, InputError
from tlbench.datasets.ambiguity import AmbiguousInputError

FIXED = {"set": {"C": 1}, "inner_splits": 1}
simulate_pre_post = partial(simulate_scan_days, is_counterbalanced=False)
SIMULATORS = {
    "twins": simulate_twins,
    "partly concordant twins": partial(simulate_twins, concordance=0.9),
    "discordant twins": partial(simulate_twins, concordance=0),
    "crossover": simulate_scan_days,
    "pre/post": simulate_pre_post,
}


def get_task(data):
    return "A->B" if len(data.experiments) > 1 else None


def plan_design(data, **options):
    return plan_sweep(data, "svm", get_task(data), **FIXED, **options).design


@pytest.mark.parametrize("design", SIMULATORS)
@pytest.mark.slow
def test_shared_noise_scores_chance_and_an_effect_survives(design):
    datasets = [SIMULATORS[design](seed) for seed in range(16)]
    accuracies = [compute_accuracy(data, "svm", get_task(data), **FIXED) for data in datasets]
    assert abs(np.mean(accuracies) - 0.5) < 0.08
    data = SIMULATORS[design](0, effect=0.6)
    assert evaluate_sweep(data, "svm", get_task(data), **FIXED).metrics["accuracy_low"] > 0.6


@pytest.mark.parametrize("options", [{}, {"group_by": "family_id"}])
def test_families_are_permuted_whole(options):
    design = plan_design(simulate_twins(0), **options)
    y = design.y[design.shuffler.draw_source_indices(80, np.random.default_rng(0))]
    assert (y != design.y).any()
    assert (y[::2] == y[1::2]).all()


def test_families_with_empty_ids_are_held_out_together():
    data = simulate_twins(0)
    family = data.samples["family_id"].where(np.arange(80) < 60)
    design = plan_design(replace(data, samples=data.samples.assign(family_id=family)))
    assert design.target_unit_count == 30 + 20


def test_bootstrap_resamples_whole_families():
    result = tlbench.fit(simulate_twins(0), "svm", bootstrap=20, workers=0, progress=False, **FIXED)
    assert result.bootstrap.unit == "family_id group"


def test_confound_question_stops_a_wildcard_task():
    data = simulate_scanners(0)
    data = replace(data, samples=data.samples.assign(experiment=np.resize(["A", "A", "B", "B"], len(data.X))))
    with pytest.raises(AmbiguousInputError, match="the label is associated with scanner"):
        tlbench.sweep(data, "svm", "*->*", workers=0, progress=False, **FIXED)


def test_relatives_in_a_source_are_hidden():
    data = simulate_twins(0)
    data = replace(data, samples=data.samples.assign(experiment=["A", "B"] * 40))
    design = plan_design(data, protocol="subject")
    fold = design.fold_generator.build_fold(design.y, 0)
    assert not fold.train[np.flatnonzero(fold.test) - 1].any()
    with pytest.raises(InputError, match=r"same family_id .* Use --protocol cross"):
        plan_design(data, protocol="unsupervised")


def write_table(directory, data):
    features = pd.DataFrame(data.X).add_prefix("v")
    pd.concat([data.samples, features], axis=1).to_csv(directory / "table.csv", index=False)
    return directory / "table.csv"


def write_image_table(directory, data):
    path = write_images(directory, data.X.reshape(-1, 5, 5, 4))
    data.samples.assign(path=pd.read_csv(path)["path"]).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("write", [write_table, write_image_table, lambda path, data: save_npz(path / "x.npz", data)])
def test_one_question_names_all_confounds_and_its_answers_work(tmp_path, write):
    data = simulate_scanners(0)
    coil = np.where(data.samples["scanner"] == "GE", "8 channels", "32 channels")
    path = write(
        tmp_path, replace(data, samples=data.samples.assign(**{"head coil": coil, "hand": ["l", "l", "r"] * 40}))
    )
    with pytest.raises(InputError, match="associated with scanner, head coil, and") as error:
        plan_design(tlbench.load_dataset(path))
    confounds = []
    for line in str(error.value).splitlines()[1:]:
        arguments = shlex.split(line.partition(": ")[2])
        answered = tlbench.load_dataset(path, **{arguments[0].removeprefix("--"): arguments[1::2]})
        assert answered.source_options[arguments[0].removeprefix("--")] == arguments[1::2]
        confounds.append(plan_design(answered).confounds)
    assert confounds == [["scanner", "head coil"], []]


def test_answers_for_a_dataset_in_memory_are_python():
    data = simulate_scanners(0)
    with pytest.raises(InputError) as error:
        plan_design(data)
    answers = [eval(line.partition(": ")[2], {"data": data}) for line in str(error.value).splitlines()[1:]]
    assert [plan_design(answered).confounds for answered in answers] == [["scanner"], []]


@pytest.mark.slow
def test_declared_scanner_does_not_make_permutation_tests_significant():
    datasets = (simulate_scanners(seed).with_options(covariate="scanner=categorical") for seed in range(6))
    p_values = [evaluate_sweep(data, "svm", None, permutations=19, **FIXED).metrics["p_value"] for data in datasets]
    assert np.count_nonzero(np.less_equal(p_values, 0.05)) <= 1


@pytest.mark.parametrize("decimals", [0, 2])
def test_age_is_asked_about_as_a_continuous_confound(decimals):
    rng = np.random.default_rng(0)
    label = np.arange(120) % 2
    age = (rng.normal(45, 8, 120) + 12 * label).round(decimals)
    X = rng.normal(size=(120, 50)) + np.outer(age / 15, rng.normal(size=50))
    with pytest.raises(InputError, match="q=continuous"):
        plan_design(Dataset(X, {"label": label, "subject": range(120), "q": age}))


@pytest.mark.slow
def test_harmless_columns_are_seldom_asked_about():
    """Each column is associated with the label or with the features, but not with both."""
    detection_count = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        label = np.arange(80) % 2
        samples = pd.DataFrame({"label": label, "subject": range(80), "diagnosis": np.array(["hc", "ad"])[label]})
        samples["medication"] = rng.random(80) < 0.2 + 0.6 * label
        samples["score"] = rng.normal(size=80) + 2 * label
        samples["scanner"] = rng.integers(3, size=80)
        samples["family"] = rng.permutation(80) // 2
        X = simulate_features(rng, samples, [samples["scanner"], samples["family"]], effect=0.5, feature_count=30)
        try:
            detection_count += plan_design(Dataset(X, samples)).protocol.unit != "subject"
        except InputError:
            detection_count += 1
    assert detection_count <= 5  # 2% of the 250 columns


def test_balanced_sessions_keep_source_labels():
    data = make_data(subjects=20)
    data.X += np.random.default_rng(0).normal(size=(40, 60))[np.arange(160) % 80 // 4 * 2 + np.arange(160) % 2]
    data = replace(data, samples=data.samples.rename(columns={"run": "visit"}))
    assert plan_design(data).protocol.name == "subject"


def test_ignored_column_is_not_held_out_or_taken_for_the_subject():
    data = simulate_twins(0)
    data = replace(data, samples=data.samples.drop(columns="subject").sample(frac=1, random_state=0).sort_index())
    with pytest.raises(InputError, match="family_id"):
        data.with_options()
    assert "family_id" not in data.with_options(column={"ignore": ["Family_ID"]}).samples


@pytest.mark.parametrize(
    ("name", "message"),
    [("subject", "names the subject"), ("scaner", "Unknown column"), ("v1", "--features '!v1'"), ("", "ROLE=NAME")],
)
def test_invalid_ignored_column_is_rejected(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        tlbench.load_dataset(write_table(tmp_path, simulate_scanners(0)), column=f"ignore={name}")


def describe_outcome(data):
    """Return the folds and one permutation, or None if tlbench asks a question."""
    try:
        design = plan_design(data)
    except InputError:
        return None
    fold = design.fold_generator.build_fold(design.y, 0)
    order = design.shuffler.draw_source_indices(len(design.y), np.random.default_rng(0))
    return fold.train.tolist(), fold.test.tolist(), order.tolist()


@settings(max_examples=15)
@given(
    st.sampled_from([*SIMULATORS.values(), simulate_scanners]),
    st.sampled_from(["session", "visit", "age", "notes", "group"]) | st.from_regex(r"x[\w ]{0,8}\w", fullmatch=True),
    st.integers(0, 100),
)
@pytest.mark.slow
def test_renaming_a_column_changes_nothing(simulate, name, seed):
    assert describe_outcome(simulate(seed, name)) == describe_outcome(simulate(seed, "column"))
