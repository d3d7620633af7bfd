"""BIDS directories, loaded through the first-level GLM."""

import json
import logging
import re
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel
from numpy.testing import assert_allclose

from tests.helpers import compute_accuracy
from tests.io.bids_files import add_run, create_func_directories
from tlbench import InputError, load_dataset
from tlbench.datasets.builtin import paper
from tlbench.io.glm.model import RunModel

SPACE_ENTITIES = "space-MNI152NLin2009cAsym_res-2"
# BIDS task → the paper's experiment and its two conditions.
PAPER_DESIGN = {
    "stopword": ("A", "successful stop", "failed stop"),
    "stopvocal": ("B", "successful stop", "failed stop"),
    "stopmanual": ("C", "successful stop", "failed stop"),
    "conditionalstopsignal": ("D", "successful stop-critical", "failed stop-critical"),
    "simon": ("E", "congruent_correct", "incongruent_correct"),
    "flanker": ("F", "congruent_correct", "incongruent_correct"),
}


def write_confounds(path, volume_count):
    values = np.random.default_rng(0).normal(size=(volume_count, 3))
    table = pd.DataFrame(values, columns=["trans_x", "csf", "global_signal"])
    table.assign(trans_x_derivative1=table["trans_x"].diff()).to_csv(path, sep="\t", index=False, na_rep="n/a")


@pytest.fixture
def haxby_root(real_data, tmp_path):
    root = tmp_path / "haxby"
    raw_directory, derived_directory = create_func_directories(root, "sub-1")
    (root / "task-objects_bold.json").write_text(json.dumps({"RepetitionTime": 2.5}))
    runs_directory = real_data / "haxby/runs"
    for run in range(1, 13):
        # The run index is zero-padded in the raw data, but not in the derivatives.
        events_path = raw_directory / f"sub-1_task-objects_run-{run:02}_events.tsv"
        shutil.copyfile(runs_directory / f"run-{run:02}_events.tsv", events_path)
        stem = f"sub-1_task-objects_run-{run}"
        bold_path = derived_directory / f"{stem}_{SPACE_ENTITIES}_desc-preproc_bold.nii.gz"
        shutil.copyfile(runs_directory / f"run-{run:02}_bold.nii.gz", bold_path)
        write_confounds(derived_directory / f"{stem}_desc-confounds_timeseries.tsv", 121)
    return root


@pytest.mark.slow
def test_haxby_z_maps_match_nilearn_and_are_cached_by_content(haxby_root, monkeypatch):
    data = load_dataset(haxby_root, keep=["face", "house"])
    assert len(data.X) == 24
    assert compute_accuracy(data, "svm", None, folds="all") > 0.85

    (bold_path,) = haxby_root.rglob("*run-1_*bold.nii.gz")
    (events_path,) = haxby_root.rglob("*run-01_events.tsv")
    (confounds_path,) = haxby_root.rglob("*run-1_*.tsv")
    mask = nibabel.Nifti1Image(data.space.mask.astype(np.uint8), data.space.affine)
    events = pd.read_csv(events_path, sep="\t")
    confounds = pd.read_csv(confounds_path, sep="\t")[["trans_x", "csf"]]
    model = FirstLevelModel(2.5, mask_img=mask).fit(bold_path, events, confounds)
    assert_allclose(data.X[0], model.compute_contrast("face").get_fdata()[data.space.mask], atol=1e-2)

    fitted_paths = []
    original_fit = RunModel.fit

    def record_fit(self, regressors):
        fitted_paths.append(self.run.bold_path)
        original_fit(self, regressors)

    monkeypatch.setattr(RunModel, "fit", record_fit)
    bold_path.touch()
    assert load_dataset(haxby_root, keep=["face", "house"]).fingerprint() == data.fingerprint()
    assert not fitted_paths
    events.assign(onset=events["onset"] + 2).to_csv(events_path, sep="\t", index=False)
    assert load_dataset(haxby_root, keep=["face", "house"]).fingerprint() != data.fingerprint()
    image = nibabel.load(bold_path)
    nibabel.Nifti1Image(image.get_fdata()[..., ::-1], image.affine).to_filename(bold_path)
    load_dataset(haxby_root, keep=["face", "house"])
    assert fitted_paths == [bold_path, bold_path]


def test_missing_fmriprep_output_raises(haxby_root):
    shutil.rmtree(haxby_root / "derivatives")
    with pytest.raises(InputError, match="no fMRIPrep output"):
        load_dataset(haxby_root)


def write_noise_derivatives(directory, stem, file_suffixes, volume_count, rng):
    """Write every file that fMRIPrep writes for a run. Only the BOLD image, mask and confounds have real content."""
    directory.mkdir(parents=True, exist_ok=True)
    for suffix in file_suffixes:
        (directory / f"{stem}_{suffix}").write_text("{}")
    images = {
        "desc-preproc_bold": 100 + rng.normal(size=(3, 3, 3, volume_count)),
        "desc-brain_mask": np.ones((3, 3, 3)),
    }
    for suffix, values in images.items():
        nibabel.Nifti1Image(values, np.eye(4)).to_filename(directory / f"{stem}_{SPACE_ENTITIES}_{suffix}.nii.gz")
    write_confounds(directory / f"{stem}_desc-confounds_timeseries.tsv", volume_count)


@pytest.mark.slow
def test_paper_description_loads_real_events_with_simulated_runs(real_data, tmp_path, caplog):
    source_root = real_data / "openneuro-events"
    file_names = (source_root / "ds000008-fmriprep-file-names.txt").read_text().split()
    file_suffixes = [name.partition("_run-1_")[2] for name in file_names]
    rng = np.random.default_rng(0)
    expected_samples = []
    for source_path in sorted(source_root.glob("ds*/**/*.*")):
        path = tmp_path / source_path.relative_to(source_root)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source_path, path)
        match = re.fullmatch(r"sub-(\d+)_task-(\w+)_run-0?(\d)_events.tsv", path.name)
        if not match or match[3] == "3":  # The third runs test events that have no BOLD file.
            continue
        subject, task, run = match.groups()
        events = pd.read_csv(path, sep="\t")
        directory = path.parents[2] / f"derivatives/fmriprep/sub-{subject}/func"
        volume_count = int(events["onset"].max() / 2) + 10
        write_noise_derivatives(directory, f"sub-{subject}_task-{task}_run-{run}", file_suffixes, volume_count, rng)
        experiment, *conditions = PAPER_DESIGN.get(task, [None])
        occurring_conditions = set(events.query("onset != 0 or duration != 0")["trial_type"])
        expected_samples += [(experiment, subject, run, name) for name in conditions if name in occurring_conditions]

    with caplog.at_level(logging.INFO):
        data = load_dataset(shutil.copy(Path(__file__).parents[3] / "datasets/paper.toml", tmp_path))
    samples = data.samples[["experiment", "subject", "run", "condition"]].itertuples(index=False)
    assert sorted(samples) == sorted(expected_samples)
    assert data.tasks == paper.TASKS
    assert data.samples.groupby(["study", "subject"]).ngroups == 4 + 3 + 4 + 4
    assert "no preprocessed run: sub-01_task-conditionalstopsignal_run-03_events.tsv" in caplog.text
    for task in ("A&B->C", "A->D", "E->F"):
        assert 0.1 < compute_accuracy(data, "disvm", task, folds=3, inner_splits=2) < 0.9


def test_modulated_events_match_nilearn(bids_root):
    events = pd.DataFrame({"onset": [4, 20, 36, 52] * 2, "duration": 4, "trial_type": ["gamble"] * 4 + ["gain"] * 4})
    events["modulation"] = [np.nan] * 4 + [-1.5, 0.5, 2, -1]
    bold_path = add_run(bids_root, "sub-1_task-x", events.to_csv(sep="\t", index=False, na_rep="n/a"))
    data = load_dataset(bids_root)
    model = FirstLevelModel(2, mask_img=False).fit(bold_path, events.fillna(1))
    for row, condition in zip(data.X, data.samples["label"]):
        assert_allclose(row, model.compute_contrast(condition).get_fdata().ravel(), atol=1e-2)


@pytest.mark.parametrize("options", [{"labels": "labels.tsv"}, {"features": ["voxel_*"]}])
def test_table_options_are_rejected(bids_root, options):
    add_run(bids_root, "sub-1_task-x")
    with pytest.raises(InputError, match="does not apply to a BIDS directory"):
        load_dataset(bids_root, **options)
