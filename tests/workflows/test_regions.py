"""Regions and searchlights against `sweep`, nilearn, and a simulated effect."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.decoding import SearchLight
from sklearn.linear_model import RidgeClassifier

import tlbench
from benchmarks.familywise import (
    COORDINATES_MM,
    DESIGNS,
    EFFECT_MASK,
    SLAB_REGIONS,
    SPACE,
    find_significant_voxels,
    score_regions,
    simulate_dataset,
)
from benchmarks.inputs import make_samples
from tests.helpers import evaluate_sweep, plan_sweep
from tlbench import InputError
from tlbench.datasets.regions import Spheres
from tlbench.evaluation.closed_form import build_closed_form_labels, count_correct
from tlbench.evaluation.scan_spec import ScanSpec
from tlbench.model_selection.layout import attach_features
from tlbench.tracking.client import ExperimentClient

WITHIN_SUBJECTS, BETWEEN_SUBJECTS = DESIGNS.values()
UNBALANCED = make_samples(10, "AB", 2, "abc").iloc[1:]


def save_volume(name, volume, affine=SPACE.affine):
    nibabel.Nifti1Image(np.asarray(volume, np.float32), affine).to_filename(name)
    return name


@pytest.mark.parametrize(
    ("samples", "method", "overrides", "settings"),
    [
        (WITHIN_SUBJECTS, "rls", {"alpha": 0.1}, {"repeats": 2}),
        (WITHIN_SUBJECTS, "center+rls", {"alpha": 0.1}, {"protocol": "cross"}),
        (WITHIN_SUBJECTS, "center+rls", {"alpha": 0.1}, {"protocol": "new-subject", "preprocess": "zscore"}),
        (UNBALANCED, "center+rls", {"alpha": 0.1}, {}),
        (BETWEEN_SUBJECTS, "rls", {"alpha": 0.1}, {"protocol": "unsupervised"}),
        (WITHIN_SUBJECTS, "disvm", {"C": 10, "lam": 10}, {"protocol": "cross"}),
        (UNBALANCED, "svm-t", {"C": 10}, {}),
        (BETWEEN_SUBJECTS, "adaptive-rls", {}, {}),
    ],
)
@pytest.mark.parametrize("radius", [4.5, 12])
@pytest.mark.slow
def test_sphere_accuracy_matches_masked_sweep(samples, method, overrides, settings, radius):
    data = simulate_dataset(samples, 0, 1.0)
    centres = np.array([0, 171, 297])
    accuracies = score_regions(data, method, Spheres(SPACE, radius, centres), overrides, **settings)["accuracy"]
    for centre, accuracy in zip(centres, accuracies):
        sphere = SPACE.unmask_values(np.linalg.norm(COORDINATES_MM - COORDINATES_MM[centre], axis=1) <= radius)
        assert accuracy == evaluate_sweep(data.within(sphere), method, set=overrides, **settings).metrics["accuracy"]


@pytest.mark.filterwarnings("ignore:Use a custom estimator")
def test_rls_map_matches_nilearn(working_directory, cluster):
    data = simulate_dataset(make_samples(10, "AB", 1), 0, 1.0)
    data = data.within(SPACE.unmask_values(np.random.default_rng(0).random(SPACE.mask.size) < 0.8))
    centres = data.space.unmask_values(np.arange(data.X.shape[1]) % 9 == 0)
    options = {"radius": 6, "centers": save_volume("centres.nii", centres), "preprocess": "none", "scheduler": cluster}
    accuracy_map = tlbench.searchlight(data, "rls", "A->B", **options).accuracy
    sweep = plan_sweep(data, "rls")
    folds = [(np.flatnonzero(fold.train), np.flatnonzero(fold.test)) for fold in sweep.cross_validation.build_folds()]
    images = nibabel.Nifti1Image(np.stack([data.space.unmask_values(row) for row in data.X], axis=-1), SPACE.affine)
    reference = SearchLight(save_volume("mask.nii", data.space.mask), "centres.nii", 6, RidgeClassifier(), cv=folds)
    np.testing.assert_allclose(np.nan_to_num(accuracy_map), reference.fit(images, sweep.design.y).scores_, atol=1e-12)


@pytest.mark.parametrize("samples", [WITHIN_SUBJECTS, BETWEEN_SUBJECTS, UNBALANCED])
def test_closed_form_permutations_match_refits_and_preserve_fold_balance(samples):
    data = simulate_dataset(samples, 1)
    sweep = plan_sweep(data, "rls", set={"alpha": 2.0}, preprocess="none", permutations=6)
    validation = sweep.cross_validation
    X = data.X[:, :20]
    labels = build_closed_form_labels(validation, 6)
    folds = validation.build_folds()
    assert len(np.unique(labels, axis=0)) == 7
    (correct_counts,) = count_correct(validation, labels, attach_features(sweep.design.layout, X), [np.arange(20)])
    for y, count in zip(labels, correct_counts):
        fits = [RidgeClassifier(2.0).fit(X[fold.train], y[fold.train]) for fold in folds]
        assert count == sum((fit.predict(X[fold.test]) == y[fold.test]).sum() for fit, fold in zip(fits, folds))
        assert all(sorted(y[fold.train]) == sorted(labels[0, fold.train]) for fold in folds)


@pytest.mark.slow
def test_familywise_error_rate_is_controlled():
    assert (
        sum(
            find_significant_voxels(design, "center+rls", "spheres", seed).any()
            for design in DESIGNS
            for seed in range(15)
        )
        <= 4
    )


def test_searchlight_localizes_effect_and_resumes(cli, working_directory, monkeypatch):
    tlbench.save_dataset(simulate_dataset(WITHIN_SUBJECTS, 0, 3.0), "maps.npz")
    command = "searchlight", "--dataset", "maps.npz", "--method", "center+rls", "--task", "A->B", "--radius", 4.5
    command += "--permutations", 99, "--output", "out/light"
    monkeypatch.setattr("tlbench.datasets.regions._BATCH_CUBE_SIZE", 5)
    submitted = []
    build_rows = ScanSpec.build_rows

    def interrupt_third_item(self, item):
        submitted.append(item.number)
        if len(submitted) == 3:
            raise KeyboardInterrupt
        return build_rows(self, item)

    monkeypatch.setattr(ScanSpec, "build_rows", interrupt_third_item)
    cli(*command, "--workers", 0, expect=130)
    output = cli(*command, "--workers", 0).stdout
    assert submitted == [0, 1, 2, 2, 3]
    assert "simulated data" in output
    p_values = nibabel.load("out/light_p.nii.gz").get_fdata().ravel()
    assert (p_values[EFFECT_MASK] <= 0.05).mean() > 0.5
    assert (p_values[COORDINATES_MM[:, 0] > 0] > 0.05).all()
    assert pd.read_csv("out/light_clusters.csv")["hemisphere"].tolist() == ["left"]

    cli(*command, "--workers", 0)
    assert len(submitted) == 5
    (run,) = ExperimentClient().find_runs()
    assert (
        len(ExperimentClient().mlflow_client.list_artifacts(run.info.run_id, "files"))
        == len(list(working_directory.glob("out/*")))
        == 4
    )


@pytest.mark.slow
def test_masks_and_atlas_match_single_sweeps(cli, working_directory):
    data = simulate_dataset(WITHIN_SUBJECTS, 0, 2.0)
    data.X[3, :5] = 0  # Under a mask, a zero is a value, and not the outside of the brain.
    paths = [save_volume(f"{i}.nii", SPACE.unmask_values(row)) for i, row in enumerate(data.X)]
    data.samples.assign(path=paths).to_csv("samples.csv", index=False)
    # The atlas has voxels of half the size, and runs from left to right.
    labels = np.select([COORDINATES_MM[:, 0] < -6, COORDINATES_MM[:, 0] > 6], [1007, 3]).reshape(SPACE.mask.shape)
    fine_affine = np.array([[1.5, 0, 0, -14.2], [0, 3, 0, -9], [0, 0, 3, -6], [0, 0, 0, 1]])
    save_volume("atlas.nii.gz", labels[::-1].repeat(2, axis=0), fine_affine)
    (working_directory / "atlas.tsv").write_text("Index\tname\n3\tright\n1007\t=left\n")
    masks = ["--mask", save_volume("left.nii", labels == 1007), "--mask", save_volume("right.nii", labels == 3)]
    command = "sweep", "--dataset", "samples.csv", "--method", "disvm", "--task", "A->B", "--json"
    command += "--repeats", 1, "--inner-splits", 2, "--permutations", 3

    results = {
        result["region"]: result for result in json.loads(cli(*command, *masks, "--atlas", "atlas.nii.gz").stdout)
    }
    assert len(ExperimentClient().find_runs()) == 1
    for mask, atlas_region in (("left", "1007 =left"), ("right", "3 right")):
        (single,) = json.loads(cli(*command, "--mask", f"{mask}.nii").stdout)
        for region in (results[mask], results[atlas_region]):
            for name in ("accuracy", "interval", "accuracy_alone"):
                assert region[name] == pytest.approx(single[name])
            assert region["p_value"] >= region["p_uncorrected"] == single["p_value"]
    assert len(pd.read_csv("regions.csv")) == 4
    accuracy_map = nibabel.load("regions_accuracy.nii.gz").get_fdata()
    assert accuracy_map[labels == 1007] == pytest.approx(results["left"]["accuracy"])
    assert (nibabel.load("regions_p.nii.gz").get_fdata()[labels == 0] == 1).all()
    assert "Give one --mask" in cli("fit", "--dataset", "samples.csv", "--method", "svm", *masks, expect=2).stderr


def test_constant_region_has_no_accuracy():
    data = simulate_dataset(WITHIN_SUBJECTS, 0)
    data.X[:, SLAB_REGIONS.features[2]] = 7
    table = score_regions(data, "rls", SLAB_REGIONS, {"alpha": 1}, permutations=5)
    assert table["accuracy"].isna().tolist() == [i == 2 for i in range(10)]
    assert table["p_value"][2] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 2}, "holds one voxel of 3 × 3 × 3 mm"),
        ({"radius": 600}, "Too many voxels in a sphere"),
        ({"set": {"alpha": [1, 2]}}, "searches nothing"),
        ({"data": replace(simulate_dataset(WITHIN_SUBJECTS, 0), space=None)}, "needs volumes"),
        ({"output": "mine"}, "mine.png exists"),
    ],
)
def test_invalid_searchlight_options_are_reported(working_directory, options, message):
    (working_directory / "mine.png").write_text("mine")
    with pytest.raises(InputError, match=message):
        tlbench.searchlight(**{"data": simulate_dataset(WITHIN_SUBJECTS, 0), "task": "A->B", **options})
