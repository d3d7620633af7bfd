"""`predict` on rows that differ from the training rows: missing values, other units and reused ids."""

import re
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest

import tlbench
from tests.helpers import make_data, plan_sweep, write_images
from tlbench import Dataset, InputError, Model
from tlbench.models.training import FinalFit


def build_model(data, method="rls", task="A->A", **options):
    sweep = plan_sweep(data, method, task, inner_splits=1, **options)
    return FinalFit(sweep.design, sweep.tuner).build_model()[0]


def simulate_maps(seed, baseline=20.0, row_count=60):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % 2
    X = baseline * np.linspace(0.5, 1.5, 512) + rng.normal(size=(row_count, 512)) + 0.4 * y[:, None]
    return Dataset(X, {"label": y, "experiment": ["A"] * row_count})


def select_rows(data, rows):
    return replace(data, X=data.X[rows], samples=data.samples.iloc[rows])


@pytest.mark.parametrize("method", ["svm", "adaptive-rls", "svm-rbf"])
def test_zeros_are_imputed(method):
    model = build_model(simulate_maps(0), method)
    new_data = simulate_maps(1)
    new_data.X[:, :51] = 0
    assert model.predict(new_data).attrs["accuracy"] > 0.9
    assert not new_data.X[:, :51].any()
    assert replace(model, profile=None).predict(new_data).attrs["accuracy"] == 0.5


@pytest.mark.slow
def test_nan_voxels_are_imputed_and_suggested_scale_works(cli, working_directory):
    table_path = write_images(working_directory, simulate_maps(0).X.reshape(-1, 8, 8, 8))
    tlbench.fit(table_path, "rls", set={"alpha": 1.0})
    volumes = simulate_maps(1, row_count=20).X.reshape(-1, 8, 8, 8)
    volumes[:, 0] = np.nan
    assert Model.load("model.tlbench").predict(write_images(working_directory, volumes)).attrs["accuracy"] > 0.9
    write_images(working_directory, 1000 * volumes)
    assert "--scale" in cli("predict", "model.tlbench", table_path, expect=2).stderr
    volumes = np.nan_to_num(volumes, nan=11)
    expected_output = cli("predict", "model.tlbench", write_images(working_directory, volumes)).stderr
    write_images(working_directory, 1000 * volumes)
    assert "--scale 0.001." in cli("predict", "model.tlbench", table_path, expect=2).stderr
    assert cli("predict", "model.tlbench", table_path, "--scale", "0.001").stderr == expected_output
    nibabel.Nifti1Image(np.zeros((8, 8, 8)), np.diag([2.0, 2, 2, 1])).to_filename("empty.nii")
    assert "every feature is 0" in cli("predict", "model.tlbench", "empty.nii", expect=2).stderr


@pytest.mark.parametrize(("baseline", "factor"), [(20, 1000), (20, 0.01), (20, 2), (3, 2), (3, 0.5), (0, 10), (0, 0.1)])
def test_other_unit_is_rejected_with_working_scale(baseline, factor):
    model = build_model(simulate_maps(0, baseline))
    new_data = simulate_maps(1, baseline)
    new_data.X *= factor
    with pytest.raises(InputError, match="another unit") as error:
        model.predict(new_data)
    scale = float(re.search(r"--scale (\S+)\. ", str(error.value))[1])
    assert model.predict(new_data, scale=scale).attrs["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("features", "factor", "message"),
    [(slice(None), 0, "every feature is 0"), (slice(200), 0, "at most 20%"), (slice(None), 100, "outside the")],
)
def test_invalid_row_is_named(features, factor, message):
    new_data = simulate_maps(1)
    new_data.X[2, features] *= factor
    with pytest.raises(InputError, match=f"sample '?3'? .*{message}"):
        build_model(simulate_maps(0)).predict(new_data)


def test_missing_signal_region_is_rejected():
    data = simulate_maps(0)
    data.X[1::2, :20] += 8
    model = build_model(data)
    data.X[:, :20] = 0
    with pytest.raises(InputError, match="squared weights"):
        model.predict(data)


def test_column_in_other_unit_is_named():
    data = replace(simulate_maps(0), feature_names=[f"volume{index}" for index in range(512)])
    model = build_model(data)
    data.X[:, 7] /= 1000
    for rows in (slice(None), slice(1)):
        with pytest.raises(InputError, match=r"volume7.*another unit"):
            model.predict(select_rows(data, rows))


@pytest.mark.parametrize("baseline", [0, 3, 20])
def test_site_offset_and_single_rows_are_accepted(baseline):
    model = build_model(simulate_maps(0, baseline))
    new_data = simulate_maps(1, baseline)
    new_data.X += 1 + 2 * np.random.default_rng(2).normal(size=512)
    for rows in (slice(None), slice(1)):
        selected = select_rows(new_data, rows)
        np.testing.assert_allclose(model.predict(selected)["decision"], model.linear(selected.X)[:, 0])


def test_extreme_value_of_one_large_column_is_accepted():
    data = simulate_maps(0, baseline=3)
    data.X[:, 0] *= 1e5
    model = build_model(data)
    data.X[0, 0] *= 20
    assert len(model.predict(data)) == len(data.X)


def test_zero_counts_are_not_imputed():
    X = np.random.default_rng(0).poisson(1.5, size=(60, 300)).astype(float)
    data = Dataset(X, {"label": np.arange(60) % 2, "experiment": ["A"] * 60})
    model = build_model(select_rows(data, slice(16)))
    np.testing.assert_allclose(model.predict(data)["decision"], model.linear(X)[:, 0])


@pytest.mark.slow
def test_held_out_abide_sites_are_accepted(real_data):
    directory = real_data / "abide"
    tables = [pd.read_csv(path, sep="\t", index_col=0) for path in sorted(directory.glob("*.tsv"))]
    table = pd.concat(tables, axis=1, join="inner").dropna()
    table = table.loc[:, ~table.columns.duplicated()]
    sites = table.index.str.split("_").str[0]
    samples = {"label": np.arange(len(table)) % 2, "experiment": ["A"] * len(table)}
    data = Dataset(table.to_numpy(), samples, feature_names=list(table))
    for site in sites.unique():
        model = build_model(select_rows(data, sites != site), set={"alpha": 1.0})
        assert len(model.predict(select_rows(data, sites == site))) == (sites == site).sum()


@pytest.mark.slow
def test_held_out_pain_subjects_are_accepted_and_not_matched_to_reused_ids(real_data):
    data = tlbench.load_dataset(real_data / "pain-rejection/samples.tsv")
    data = Dataset(data.X[:, ::8], data.samples)
    subjects = data.samples["subject"].astype(int).to_numpy()
    for remainder in range(3):
        is_new = subjects % 3 == remainder
        model = build_model(select_rows(data, ~is_new), "adaptive-rls", "pain->rejection")
        new_data = select_rows(data, is_new)
        reused_ids = np.unique(subjects[~is_new])[np.unique(subjects[is_new], return_inverse=True)[1]]
        renumbered = replace(new_data, samples=new_data.samples.assign(subject=reused_ids))
        np.testing.assert_allclose(model.predict(renumbered)["decision"], model.predict(new_data)["decision"])


SUBJECT_DEPENDENT_MODELS = [
    ("adaptive-rls", {}),
    ("centered-svm", {}),
    ("rls", {"preprocess": "zscore", "zscore_by": "subject"}),
    ("rls", {"preprocess": "zscore", "zscore_by": "run"}),
]


@pytest.mark.parametrize(("method", "options"), SUBJECT_DEPENDENT_MODELS)
@pytest.mark.parametrize("feature_count", [4, 200])
def test_reused_ids_count_as_new_subjects(tmp_path, method, options, feature_count):
    data = make_data(subjects=20, features=feature_count, offsets=2)
    subjects = data.samples["subject"].astype(int).to_numpy()
    build_model(select_rows(data, subjects < 10), method, "A->B", **options).save(tmp_path / "model.tlbench")
    model = Model.load(tmp_path / "model.tlbench")
    new_data = select_rows(data, subjects >= 10)
    renumbered = replace(new_data, samples=new_data.samples.assign(subject=subjects[subjects >= 10] - 10))
    for together in (False, True) if model.training else (False,):
        expected = model.predict(new_data, together=together)["decision"]
        table = model.predict(renumbered, together=together)
        np.testing.assert_allclose(table["decision"], expected, atol=1e-5)
        assert table["subject"].tolist() == renumbered.samples["subject"].tolist()
        assert not np.allclose(model.predict(renumbered, together=together, trust_ids=True)["decision"], expected)


@pytest.mark.parametrize(("method", "options"), SUBJECT_DEPENDENT_MODELS)
def test_new_rows_of_training_subjects_keep_their_means(method, options):
    data = make_data(cell=(0, 0, 1, 1, 0, 1), features=200)
    is_new = np.arange(len(data.X)) % 6 >= 4
    model = build_model(select_rows(data, ~is_new), method, "A->B", **options)
    new_data = select_rows(data, is_new)
    pd.testing.assert_frame_equal(model.predict(new_data), model.predict(new_data, trust_ids=True))
