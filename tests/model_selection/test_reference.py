"""Estimation of the noise covariance from other studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tlbench
from tests.helpers import evaluate_sweep, make_data, plan_sweep, save_npz
from tlbench import Dataset, InputError
from tlbench.execution.executor import compute_result
from tlbench.model_selection.reference import Reference
from tlbench.reporting.provenance import build_sweep_commands
from tlbench.solvers.ridge.noise import Whitening


def make_study(seed, name, features=60, **design):
    """Simulate a study. All studies have the same 30 strong directions of noise."""
    data = make_data(seed, features=features, **{"effect": 0.4, **design})
    directions = np.random.default_rng(0).normal(size=(30, features))
    noise = np.random.default_rng([seed, 1]).normal(size=(len(data.X), 30)) @ directions
    return Dataset(data.X + noise, data.samples.assign(study=name), name)


def make_reference(features=60, subjects=30):
    parts = [make_study(seed, f"s{seed}", features, subjects=subjects, experiments=[f"e{seed}"]) for seed in (1, 2)]
    return replace(Dataset.stack(parts), name="others")


@pytest.mark.parametrize("features", [60, 400])
def test_whitening_matches_dense_definition(features):
    reference = make_reference(features)
    data = make_study(0, "ours", features)
    covariance = 0
    for _, samples in reference.samples.groupby("study"):
        frame = pd.DataFrame(reference.X[samples.index], samples.index)
        for column in ("subject", "label"):
            frame -= frame.groupby(samples[column]).transform("mean")
        covariance += frame.T.to_numpy() @ frame.to_numpy() / (frame**2).sum(axis=1).mean()
    values, vectors = np.linalg.eigh(
        covariance * np.linalg.matrix_rank(covariance) / covariance.trace() + 0.3 * np.eye(features)
    )
    whitened = Whitening(Reference(reference, data).compute_array(("s1", "s2"))).apply_power(data.X, 0.3, -0.5)
    np.testing.assert_allclose(whitened, data.X @ vectors / np.sqrt(values) @ vectors.T, atol=1e-8)


@pytest.mark.parametrize(
    ("baseline_method", "reference_method"), [("svm", "whiten+svm"), ("adaptive-rls", "adaptive-rls")]
)
@pytest.mark.parametrize("features", [60, 900])
@pytest.mark.slow
def test_reference_improves_accuracy_for_any_shape_and_scale(baseline_method, reference_method, features):
    data = make_study(0, "ours", features, subjects=6, cell=(0, 1), offsets=0.1)
    reference = make_reference(features)
    summary = evaluate_sweep(data, reference_method, reference=reference)
    assert summary.metrics["accuracy"] > evaluate_sweep(data, baseline_method).metrics["accuracy"] + 0.05
    rescaled = evaluate_sweep(
        replace(data, X=data.X * 1e-9), reference_method, reference=replace(reference, X=reference.X * 1e6)
    )
    np.testing.assert_allclose(
        summary.tables["predictions"]["decision"], rescaled.tables["predictions"]["decision"], atol=1e-5
    )


def test_task_studies_are_excluded_from_reference():
    data = make_study(0, "ours")
    expected = evaluate_sweep(data, "adaptive-rls", reference=make_reference()).tables["predictions"]
    same_name = make_study(5, "OURS", experiments="X")
    same_maps = make_study(0, "renamed")
    rescaled = replace(same_maps, X=(2 * same_maps.X).round(4))
    for task_study in (same_name, replace(same_maps, X=same_maps.X.astype(np.float32)), rescaled):
        sweep = plan_sweep(data, "adaptive-rls", reference=Dataset.stack([make_reference(), task_study]))
        assert sweep.design.auxiliary_inputs["reference"].parts == ("s1", "s2")
        pd.testing.assert_frame_equal(compute_result(sweep).tables["predictions"], expected)
        with pytest.raises(InputError, match="only the task's own studies"):
            plan_sweep(data, "adaptive-rls", reference=task_study)


@pytest.mark.parametrize(
    ("method", "reference", "message"),
    [
        ("svm", make_reference(), "svm cannot use a reference. Put the step whiten first"),
        ("whiten+svm", None, "name them with --reference"),
        ("adaptive-rls", make_reference(61), "has 61 features, and ours has 60"),
        ("adaptive-rls", make_study(1, "lone", subjects=1, cell=(0, 1)), "shows no noise"),
    ],
)
def test_invalid_reference_is_rejected(working_directory, method, reference, message):
    with pytest.raises(tlbench.TlbenchError, match=message):
        tlbench.sweep(make_study(0, "ours"), method, "A->B", reference=reference, workers=0)


@pytest.mark.parametrize("method", ["adaptive-rls", "whiten+rls"])
@pytest.mark.slow
def test_sweeps_and_saved_models_store_their_reference(cli, working_directory, method):
    data = make_study(0, "ours", 700)
    save_npz(working_directory / "ours.npz", data)
    save_npz(working_directory / "others.npz", make_reference(700, subjects=8))
    options = ["--dataset", "ours.npz", "--method", method, "--task", "A->B", "--reference", "others.npz"]
    cli("sweep", *options, "--repeats", 1, "--inner-splits", 2)
    (comparison,) = tlbench.comparisons()
    assert comparison.methods == [f"{method} (reference=others.npz)"]
    assert "--reference others.npz" in build_sweep_commands(comparison)[0]
    assert "From its sweep" in cli("fit", *options).stdout
    (working_directory / "others.npz").unlink()
    model = tlbench.Model.load("model.tlbench")
    fitted = pd.read_csv("model_predictions.csv")
    np.testing.assert_allclose(model.predict(data)["decision"], fitted["decision"], atol=1e-6)
    # The decision values of two maps of one subject differ by the weights times the difference of the maps.
    np.testing.assert_allclose(model.linear.weights @ (data.X[0] - data.X[1]), -fitted["decision"].diff()[1], atol=1e-6)
