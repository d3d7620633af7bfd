import io
import json
import zipfile
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import tlbench
from tests.helpers import BUILT_IN, evaluate_sweep, make_data, plan_sweep, write_images
from tlbench import Dataset, InputError, Model
from tlbench.models.boundary import plot_decision_boundary
from tlbench.models.prediction import score_predictions
from tlbench.models.training import FinalFit
from tlbench.tracking.client import ExperimentClient


def fit_model(data, method="disvm", task="A->B", **options):
    return tlbench.fit(data, method, task, **{"inner_splits": 2, **options})


def get_decisions(table):
    return table.filter(like="decision").to_numpy()


@pytest.mark.parametrize("method", BUILT_IN)
@pytest.mark.slow
def test_saved_model_reproduces_decisions_of_unlabeled_training_rows(working_directory, method):
    data = make_data(subjects=6, features=1100, effect=0.2)
    data = replace(data, samples=data.samples.assign(age=np.arange(48) // 4 % 6), covariates={"age": "continuous"})
    is_unlabeled = ((data.samples["experiment"] == "B") & (data.samples["subject"] < "2")).to_numpy()
    data.samples.loc[is_unlabeled, "label"] = None
    result = fit_model(data, method)
    predicted = Model.load("model.tlbench").predict(Dataset(data.X[is_unlabeled], data.samples[is_unlabeled]))
    expected = result.predictions[result.predictions["label"].isna()]
    assert expected["row"].tolist() == np.flatnonzero(is_unlabeled).tolist()
    np.testing.assert_allclose(get_decisions(predicted), get_decisions(expected), atol=1e-5)
    if method in ("disvm", "svm", "svm-t", "anova-svm", "weight-svm"):
        assert result.model.training is None
    assert (result.model.linear is None) == (
        method in ("disvm-rbf", "svm-rbf", "meda", "knn") or result.model.parameters.get("classifier") == "rbf"
    )


@pytest.mark.slow
def test_weight_map_reproduces_decisions(cli, working_directory, real_data):
    table = real_data / "pain-rejection/samples.tsv"
    cli("fit", "--dataset", table, "--method", "disvm", "--task", "pain->rejection", "--set", "C=0.1")
    weights = nibabel.load("model_weights.nii.gz")
    predictions = pd.read_csv("model_predictions.csv")
    images = [nibabel.load(table.parent / path) for path in predictions["path"]]
    X = np.stack([np.asarray(image.dataobj).ravel() for image in images])
    np.testing.assert_allclose(X @ weights.get_fdata().ravel(), predictions["decision"], atol=1e-5)
    np.testing.assert_allclose(weights.affine, images[0].affine)
    pattern = nibabel.load("model_pattern.nii.gz").get_fdata().ravel()
    decisions = predictions["decision"].to_numpy()
    np.testing.assert_allclose(pattern[pattern != 0], np.polyfit(decisions, X[:, pattern != 0], 1)[0], atol=1e-4)
    (run,) = ExperimentClient().find_runs(kind="fit")
    assert {"model.tlbench", "model.png"} <= {
        file.path for file in ExperimentClient().mlflow_client.list_artifacts(run.info.run_id)
    }
    predicted = pd.read_csv(
        io.StringIO(cli("predict", "model.tlbench", *(image.get_filename() for image in images[-2:])).stdout)
    )
    np.testing.assert_allclose(predicted["decision"], decisions[-2:], atol=1e-5)


@pytest.mark.parametrize("name", ["example1.mvp", "example1-pasted.mvp"])
@pytest.mark.parametrize(("C", "line"), [("1", "w = (-0.7, 1.3), b = -0.325"), ("inf", "w = (-1.25, 2.5), b = -0.625")])
def test_svm_reproduces_brainvoyager_examples(cli, working_directory, real_data, name, C, line):
    options = f"--method svm --set C={C} --preprocess none".split()
    assert line in cli("fit", "--dataset", real_data / "brainvoyager" / name, *options).stdout
    assert (working_directory / "model.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("method", ["svm", "disvm-rbf"])
def test_zscore_moments_are_saved(working_directory, method):
    data = make_data(cell=("a", "b", "c"))
    result = fit_model(data, method, preprocess="zscore")
    model = Model.load("model.tlbench")
    single_prediction = model.predict(Dataset(data.X[-1:], {"label": [None]}))
    np.testing.assert_allclose(get_decisions(single_prediction), get_decisions(result.predictions)[-1:], atol=1e-5)


@pytest.mark.parametrize("method", ["svm", "rls"])
def test_boundary_figure_marks_support_vectors_only_for_svm(method):
    sweep = plan_sweep(make_data(features=2), method)
    (legend,) = plot_decision_boundary(FinalFit(sweep.design, sweep.tuner), [], "simulated").legends
    assert ("support vectors" in [text.get_text() for text in legend.texts]) == (method == "svm")


def test_output_tables_flag_simulated_data(working_directory):
    fit_model(replace(make_data(), simulated=True), "rls")
    for name in ("model_weights.csv", "model_predictions.csv"):
        assert pd.read_csv(name)["simulated"].all()


def test_unlabeled_target_is_predicted(working_directory):
    data = make_data(effect=1, offsets=0.3)
    true_labels = data.samples["label"].copy()
    is_target = data.samples["experiment"] == "B"
    data.samples.loc[is_target, "label"] = None
    assert (fit_model(data).predictions["predicted"][is_target] == true_labels[is_target]).all()


def test_rotation_dependent_plugin_is_fitted_on_uncompressed_features(working_directory):
    data = make_data(features=1100)
    new_data = make_data(1, features=1100)
    lasso = LogisticRegression(solver="liblinear", l1_ratio=1, C=100, random_state=0)
    method = tlbench.SklearnClassifier("lasso", lasso)
    model = fit_model(data, method, preprocess="none").model
    expected = lasso.fit(data.X, data.samples["label"]).decision_function(new_data.X)
    np.testing.assert_allclose(model.predict(new_data, method=method)["decision"], expected, atol=1e-6)


def test_table_columns_are_matched_by_name(working_directory):
    (working_directory / "old.csv").write_text("label,insula,acc\n=up,1,0\n=up,2,1\ndown,0,2\ndown,1,4\n")
    (working_directory / "new.csv").write_text("note;ACC;Insula\nx;0;2,5\ny;3;0\n")
    fit_model("old.csv", "svm", None, set={"C": 100})
    assert Model.load("model.tlbench").predict("new.csv")["predicted"].tolist() == ["=up", "down"]
    assert "'=up" in (working_directory / "model_predictions.csv").read_text()
    (working_directory / "new.csv").write_text("insula,amygdala\n1,2\n")
    with pytest.raises(InputError, match=r"Unknown feature column of new\.csv: 'acc'"):
        Model.load("model.tlbench").predict("new.csv")


def test_images_in_different_space_are_rejected(cli, working_directory):
    volumes = np.random.default_rng(0).normal(size=(8, 4, 4, 4))
    fit_model(write_images(working_directory, volumes), "svm", None)
    nibabel.Nifti1Image(volumes[0], np.diag([3.0, 3, 3, 1])).to_filename("other.nii")
    assert (
        "other.nii is in another space than the model" in cli("predict", "model.tlbench", "other.nii", expect=2).stderr
    )


def test_model_file_is_versioned_pickle_free_and_overwrites_only_models(working_directory):
    fit_model(make_data(), "meda")
    with np.load("model.tlbench", allow_pickle=False) as arrays:
        content = dict(arrays)
    assert '"format_version": 4' in content["model"].item()
    assert zipfile.is_zipfile("model.tlbench")
    np.savez(
        "future.npz",
        **{**content, "model": content["model"].item().replace('"format_version": 4', '"format_version": 9')},
    )
    with pytest.raises(InputError, match="Upgrade"):
        Model.load("future.npz")
    tlbench.save_dataset(make_data(), "data.npz")
    with pytest.raises(InputError, match="exists and is not a model"):
        fit_model(make_data(), output="data.npz")


@pytest.mark.parametrize("method", ["svm", "centered-svm"])
def test_positive_class_flips_only_model_signs(working_directory, method):
    data = make_data(subjects=4)
    outputs = []
    new_data = Dataset(data.X[-8:], data.samples[-8:].assign(subject="new"))
    for positive in (None, "0"):
        result = tlbench.fit(data, method, "A->B", set={"C": 1.0}, positive=positive)
        model = Model.load("model.tlbench")
        tables = pd.concat([result.predictions, model.predict(new_data), model.predict(new_data, together=True)])
        outputs.append((tables, pd.read_csv("model_weights.csv", index_col=0)))
    default, default_maps = outputs[0]
    flipped, flipped_maps = outputs[1]
    pd.testing.assert_frame_equal(flipped, default.assign(decision=-default["decision"]))
    assert ((flipped["decision"] > 0) == (flipped["predicted"] == "0")).all()
    assert list(flipped_maps) == ["weights: 0 > 1", "pattern: 0 > 1"]
    np.testing.assert_allclose(flipped_maps, -default_maps)


def test_positive_class_flips_only_sweep_decisions():
    default = evaluate_sweep(make_data(), "svm", set={"C": 1.0})
    flipped = evaluate_sweep(make_data(), "svm", set={"C": 1.0}, positive="0")
    assert flipped.metrics == default.metrics
    table = default.tables["predictions"]
    expected = table.assign(decision=-table["decision"], decision_alone=-table["decision_alone"])
    pd.testing.assert_frame_equal(flipped.tables["predictions"], expected)


def test_format_version_2_defaults_to_positive_sign(working_directory):
    data = make_data()
    model = fit_model(data, "svm", set={"C": 1.0}).model
    model.save("new.tlbench")
    content = dict(np.load("new.tlbench"))
    metadata = {**json.loads(content["model"].item()), "format_version": 2}
    del metadata["sign"]
    np.savez("old.npz", **{**content, "model": json.dumps(metadata)})
    pd.testing.assert_frame_equal(Model.load("old.npz").predict(data), model.predict(data))


def test_stored_keys_are_stable(working_directory):
    fit_model(make_data(), "svm", preprocess="zscore")
    with np.load("model.tlbench") as arrays:
        array_keys = set(arrays)
        metadata = json.loads(arrays["model"].item())
    assert array_keys == {
        "model",
        *(f"moments/{key}" for key in ("column", "groups", "experiments", "means", "deviations")),
        *(f"profile/{key}" for key in ("means", "deviations", "has_zero", "zero_fraction")),
        *(f"profile/{key}" for key in ("magnitude_range", "max_distance", "row_count")),
        "linear/weights",
        "linear/intercept",
    }
    assert metadata["nuisance"].keys() == {"columns", "cell", "detached", "smallest_group"}
    assert metadata.keys() == {
        *("format_version", "tlbench", "method", "parameters", "classes", "sources", "target_row", "columns"),
        *("nuisance", "trained_on", "dataset", "simulated", "n_features", "feature_names", "divisor"),
        *("training_fingerprint", "sign"),
    }


def test_scores_cover_only_rows_of_known_classes(caplog):
    table = pd.DataFrame({"label": ["a", "a", "a", "c", "unknown", None], "predicted": ["a", "a", "b", "a", "a", "a"]})
    scores = score_predictions(table, ["a", "b", "c"])
    assert scores == pytest.approx({"accuracy": 0.5, "balanced_accuracy": 1 / 3, "chance": 0.75, "scored": 4})
    assert "no class unknown" in caplog.text
