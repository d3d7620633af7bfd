"""Pipelines with built-in steps and with steps from plugins."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC

import tlbench
from tests.helpers import BUILT_IN, REGISTRY, evaluate_sweep, make_data, plan_sweep, run_program, save_npz
from tlbench import InputError, SklearnClassifier, SklearnStep, check_method

PLUGIN = """
import warnings
from sklearn.feature_selection import SelectKBest
import tlbench

class Noisy(tlbench.Step):
    name = "noisy"
    uses_labels = True
    def fit(self, rows, labels):
        with warnings.catch_warnings():  # As in scikit-learn. It resets Python's registry of warnings.
            warnings.warn(f"did not converge on {len(labels.y)} rows")
        return lambda new_rows: new_rows.X

@tlbench.hookimpl
def tlbench_steps():
    return [tlbench.SklearnStep("best", SelectKBest(), {"k": [5, 30]}), Noisy()]
"""


def compute_decisions(*arguments, **options):
    return evaluate_sweep(*arguments, **{"folds": 2, "inner_splits": 2, **options}).tables["predictions"]["decision"]


@pytest.mark.parametrize("method", BUILT_IN)
@pytest.mark.slow
def test_center_step_equals_method_on_centered_data(method):
    data = make_data(subjects=6, features=150, effect=0.2)
    cells = pd.DataFrame(data.X).groupby([data.samples["experiment"], data.samples["subject"]])
    centered_data = replace(data, X=data.X - cells.transform("mean").to_numpy())
    # On centred rows, MIDA's dependence term is zero up to rounding error.
    options = {"preprocess": "none", "set": {"augment": False} if "mida" in method else {}}
    np.testing.assert_allclose(
        compute_decisions(data, f"center+{method}", **options),
        compute_decisions(centered_data, method, **options),
        atol=1e-5,
    )


def test_centered_svm_equals_center_then_svm():
    data = make_data(effect=0.2)
    assert compute_decisions(data, "centered-svm").equals(compute_decisions(data, "center + svm"))


def test_supervised_step_matches_sklearn_pipeline_on_each_training_set():
    data = make_data(effect=0.2)
    selector = SelectKBest(k=8)
    ridge = RidgeClassifier()
    pipeline = tlbench.pipeline(SklearnStep("best", selector, {"k": [4, 8, 30]}), SklearnClassifier("ridge", ridge))
    reference = SklearnClassifier("reference", make_pipeline(selector, ridge), {"selectkbest__k": [4, 8, 30]})
    actual = evaluate_sweep(data, pipeline, preprocess="none").tables
    expected = evaluate_sweep(data, reference, preprocess="none").tables
    assert actual["trials"]["inner_score"].equals(expected["trials"]["inner_score"])
    np.testing.assert_allclose(actual["predictions"]["decision"], expected["predictions"]["decision"])


@pytest.mark.slow
def test_plugin_steps_run_on_workers_and_repeated_warning_is_logged_once(working_directory):
    (working_directory / "steps.py").write_text(PLUGIN)
    options = "--plugin steps.py --task A->B --repeats 1 --inner-splits 2 --method noisy+center+best+svm --dataset"
    arguments = [*options.split(), save_npz(working_directory / "toy.npz", make_data())]
    sweep_process = run_program("sweep", *arguments, "--json")
    assert json.loads(sweep_process.stdout)[0]["accuracy"] > 0.9
    assert sweep_process.stderr.count("did not converge") == 1
    (trials,) = working_directory.rglob("trials.csv")
    assert len(pd.read_csv(trials).groupby(["param_best.k", "param_C"])) == 2 * 8
    fitted = run_program("fit", *arguments[:4], *arguments[6:])
    assert (fitted.returncode, fitted.stderr.count("did not converge")) == (0, 1)


def test_step_receives_only_declared_design_columns():
    design = {}

    class Spy(tlbench.Step):
        name = "spy"
        columns = ["motion"]

        def fit(self, rows, labels):
            design.update(rows.design)
            return lambda new_rows: new_rows.X

    data = make_data()
    extra_columns = {
        "site": ["north", "south"] * 40,
        "age": np.arange(80) // 4 % 10,
        "motion": 0.1,
        "notes": "label copy",
    }
    data = replace(data, samples=data.samples.assign(**extra_columns), covariates={"age": "continuous"})
    evaluate_sweep(data, tlbench.pipeline(Spy(), "svm"))
    assert design.keys() == {"experiment", "subject", "run", "cell", "site", "age", "motion"}
    assert (set(design["site"]), design["age"].max(), design["motion"][0]) == ({"north", "south"}, 9, 0.1)


@pytest.mark.parametrize(
    ("method", "overrides", "message"),
    [
        ("centre+svm", {}, "Unknown step 'centre'. Did you mean 'center'"),
        ("center", {}, "center is a step"),
        ("tca+svm", {}, "Unknown step 'tca'"),
        ("center+center+svm", {}, "twice"),
        ("center+svm", {"center.by": "sight"}, "Unknown column 'sight'"),
        ("center+svm", {"center.by": "label"}, "held-out labels"),
        ("svm", {"center.by": "run"}, "Unknown parameter"),
    ],
)
def test_invalid_pipeline_or_override_raises_input_error(method, overrides, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(make_data(), method, set=overrides)


@pytest.mark.parametrize(
    "part",
    [
        *REGISTRY.steps.values(),
        SklearnStep("standardise", StandardScaler()),
        SklearnStep("pca", PCA(10, svd_solver="full"), inner_products=True),
        SklearnClassifier("mlp", make_pipeline(StandardScaler(), MLPClassifier())),
    ],
    ids=lambda part: part.name,
)
def test_steps_and_mlp_satisfy_contract(part):
    check_method(part)


def test_check_method_detects_step_violations():
    class WrongWeights(tlbench.Step):
        name = "wrong"

        def fit(self, rows, labels):
            return tlbench.Linear(lambda new_rows: 2 * new_rows.X, lambda weights: weights)

    with pytest.raises(AssertionError, match="weights: wrong"):
        check_method(WrongWeights())
    with pytest.raises(AssertionError, match="inner products: ranks"):
        check_method(SklearnStep("ranks", QuantileTransformer(n_quantiles=20), inner_products=True))


@pytest.mark.parametrize(
    "method",
    [
        "center+disvm",
        tlbench.pipeline(SklearnStep("std", StandardScaler()), SklearnStep("best", SelectKBest(k=200)), "svm"),
        SklearnClassifier("logistic", make_pipeline(StandardScaler(), PCA(9), LogisticRegression())),
        SklearnClassifier("libsvm", SVC(kernel="linear"), inner_products=True),
    ],
    ids=lambda method: getattr(method, "name", method),
)
def test_weights_propagate_through_linear_parts(working_directory, method):
    data = make_data(subjects=6, features=300)
    model = tlbench.fit(data, method, "A->B", inner_splits=2).model
    new_data = tlbench.Dataset(make_data(1, subjects=1, experiments="B", features=300).X, {"label": [None] * 4})
    if model.training:  # A new cell's offset is its experiment's, up to the target's average decision.
        expected = model.predict(new_data, method=method)["decision"]
        np.testing.assert_allclose(model.linear(new_data.X)[:, 0], expected, atol=1e-6)
    else:
        fitted = pd.read_csv("model_predictions.csv")["decision"]
        np.testing.assert_allclose(model.linear(data.X)[:, 0], fitted, atol=1e-6)


def test_object_valued_parameter_round_trips_through_model_file(working_directory):
    method = SklearnClassifier("mlp", MLPClassifier(max_iter=5), {"hidden_layer_sizes": [(3,), (4, 2)]})
    data = make_data(subjects=4)
    expected = tlbench.fit(data, method, "A->B", inner_splits=1).predictions["decision"]
    np.testing.assert_allclose(tlbench.Model.load("model.tlbench").predict(data, method=method)["decision"], expected)
