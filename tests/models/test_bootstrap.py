import tracemalloc

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlbench
from benchmarks import bootstrap as simulation
from tests.helpers import make_data, plan_sweep
from tlbench import InputError
from tlbench.models import bootstrap
from tlbench.models.training import FinalFit
from tlbench.tracking.client import ExperimentClient


def train_model(data, method="svm", **settings):
    sweep = plan_sweep(data, method, **{"set": {"C": 1.0} if "svm" in method else {}, **settings})
    return FinalFit(sweep.design, sweep.tuner, for_bootstrap=True)


def test_false_positive_rate_on_noise_is_nominal():
    rates = []
    for seed in range(3):
        maps = bootstrap.compute_bootstrap_maps(
            train_model(simulation.simulate_dataset(12, 0.0, seed), "centered-svm"), 60, 0.05
        ).maps
        rates.append([(z_map.p < 0.05).mean() for z_map in maps.values()])
    assert np.mean(rates, axis=0) == pytest.approx([0.045, 0.045], abs=0.02)


@pytest.mark.slow
def test_simulated_region_is_detected_in_right_hemisphere(working_directory):
    data = simulation.simulate_dataset(20, 2.0, 0)
    result = tlbench.fit(data, "svm", "A->B", set={"C": 1.0}, bootstrap=60, positive="control")
    largest = pd.read_csv("model_clusters.csv").groupby("map").first()
    assert largest["hemisphere"].tolist() == ["right", "right"]
    assert set(largest["contrast"]) == {"control > pain"} and (largest["peak"] < 0).all()
    for kind in ("weights", "pattern"):
        is_significant = nibabel.load(f"model_{kind}_z_fdr.nii.gz").get_fdata() != 0
        assert is_significant[simulation.REGION].mean() > 0.7 and simulation.REGION[is_significant].mean() > 0.85
    artifact_paths = {artifact.path for artifact in ExperimentClient().mlflow_client.list_artifacts(result.run_id)}
    assert {"model_clusters.csv", "model_bootstrap.png", "model_weights_z.nii.gz"} <= artifact_paths


def test_ratio_of_mean_difference_matches_t_statistic():
    data = make_data(subjects=12, features=200, effect=0.2)
    training = train_model(data, "rls")
    training.parameters["alpha"] = 1e6  # The weights are then the difference of the class means.
    cells = data.X.reshape(2, 12, 2, 2, -1).mean(axis=(0, 3))
    t = stats.ttest_1samp(cells[:, 1] - cells[:, 0], 0).statistic
    ratio = bootstrap.compute_bootstrap_ratios(training, training.resampler.draw_resamples(200, 0))["weights"][0]
    assert np.corrcoef(ratio, t)[0, 1] > 0.97 and ratio @ t / (t @ t) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("method", ["disvm", "adaptive-rls"])
def test_compressed_bootstrap_matches_bootstrap_on_features(method):
    data = make_data(subjects=6, features=150, cell=(0, 1, 2))
    data.X[:, 0] = 7
    training = train_model(data, method)
    resamples = list(training.resampler.draw_resamples(5, 0))
    rows = training.fitted.get_feature_rows()
    fits = [
        training.tuner.pipeline.fit(rows.take(indices), training.y[indices], training.parameters)
        for indices in resamples
    ]
    maps = np.array([fit.compute_weights().weights / fit.decisions.std(axis=0)[:, None] for fit in fits])[..., 1:]
    ratios = bootstrap.compute_bootstrap_ratios(training, resamples)
    np.testing.assert_allclose(ratios["weights"][:, 1:], maps.mean(axis=0) / maps.std(axis=0, ddof=1), atol=1e-3)
    assert not ratios["weights"][:, 0].any() and not ratios["pattern"][:, 0].any()


def test_tall_bootstrap_allocates_no_rows_by_subjects_matrix():
    data = make_data(subjects=1500, cell=(0, 1), features=4)
    training = train_model(data, "rls", set={"alpha": 1.0})
    resamples = list(training.resampler.draw_resamples(3, 0))
    tracemalloc.start()
    ratios = bootstrap.compute_bootstrap_ratios(training, resamples)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * len(resamples[0]) * 1500 / 4
    assert np.abs(ratios["pattern"]).max() > 3


def test_feature_table_is_written_and_removed_on_refit(working_directory):
    data = make_data(features=3, effect=0)
    data.X[:, 1] += 3 * (data.samples["label"] == "1")
    tlbench.fit(data, "rls", "A->B", set={"alpha": 1.0}, bootstrap=50)
    assert pd.read_csv("model_bootstrap.csv").query("passes")["feature"].tolist() == [2, 2]
    tlbench.fit(data, "rls", "A->B", set={"alpha": 1.0})
    assert not (working_directory / "model_bootstrap.csv").exists()


@pytest.mark.parametrize(
    ("subjects", "options", "message"),
    [
        (6, {"method": "disvm-rbf", "bootstrap": 50}, "disvm-rbf gives none"),
        (5, {"bootstrap": 50}, "at least 6 subjects with each class.*--group-by run"),
        (6, {"bootstrap": 5}, "bootstrap"),
        (6, {"bootstrap": 50, "fdr": 5.0}, "between 0 and 1"),
        (6, {"positive": "pain"}, "--positive names 'pain'"),
    ],
)
def test_invalid_options_are_rejected_before_writing_files(working_directory, subjects, options, message):
    with pytest.raises(InputError, match=message):
        tlbench.fit(make_data(subjects=subjects), task="A->B", **options)
    assert not list(working_directory.glob("model*"))
