"""Reported scores describe what they measure, and `predict` reproduces them."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import tlbench
from tests.evaluation.unit_scores import make_unit_scores
from tests.helpers import BUILT_IN, evaluate_sweep, make_data, plan_sweep, save_npz
from tests.simulation.patients import simulate_patients
from tlbench import Dataset, InputError, Model
from tlbench.evaluation.features import build_task_rows
from tlbench.evaluation.planning import resolve_tasks
from tlbench.evaluation.statistics import estimate_score, tabulate_differences
from tlbench.execution.executor import compute_result
from tlbench.utils.number_formatting import format_percent


def select_rows(data, rows, **columns):
    return Dataset(data.X[rows], data.samples[rows].assign(**columns), covariates=data.covariates)


def assert_predict_reproduces_fold(data, method, task="A->B", **options):
    sweep = plan_sweep(data, method, task, inner_splits=1, folds=2, **options)
    design = sweep.design
    fold = design.fold_generator.build_fold(design.y, 0)
    record = sweep.cross_validation.run(sweep.items[0], build_task_rows(design, sweep.tuner))
    training = select_rows(data, fold.inductive_mask, label=data.samples["label"].where(fold.train))
    tlbench.fit(
        training, method, task, **{**options, "set": {name: [value] for name, value in record["parameters"].items()}}
    )
    model = Model.load("model.tlbench")
    new_row_mask = fold.transductive_mask & ~fold.inductive_mask
    for together, expected in ((False, record["decisions_alone"]), (True, record["decisions"])):
        decisions = model.predict(select_rows(data, new_row_mask), together=together)["decision"][
            fold.test[new_row_mask]
        ]
        np.testing.assert_allclose(decisions, np.ravel(expected), atol=1e-5)


@pytest.mark.parametrize("method", [*BUILT_IN, "center+tca", "combat+svm"])
def test_predict_reproduces_fold(working_directory, method):
    assert_predict_reproduces_fold(make_data(subjects=6, features=150, effect=0.2), method)


@pytest.mark.parametrize("method", ["disvm", "mida", "svm", "combat+svm", "residualize+disvm"])
def test_predict_reproduces_fold_with_covariates(working_directory, method):
    assert_predict_reproduces_fold(simulate_patients(0, effect=0.3, subject_count=60), method)


@pytest.mark.parametrize("method", ["svm", "center+disvm-rbf"])
@pytest.mark.parametrize("options", [{"protocol": "new-subject"}, {"preprocess": "zscore", "zscore_by": "run"}])
def test_predict_reproduces_fold_under_other_settings(working_directory, method, options):
    assert_predict_reproduces_fold(make_data(subjects=6, features=150, effect=0.2), method, **options)


class InputCenteringMethod(tlbench.KernelMethod):
    name = "centres"

    def fit(self, rows, labels):
        return lambda new: (new.X - new.X.mean(axis=0)) @ rows.X.T


@pytest.mark.parametrize("method", ["centered-svm", "mida", InputCenteringMethod()])
def test_prediction_is_independent_of_other_rows(working_directory, method):
    data = make_data(subjects=6)
    model = tlbench.fit(data, method, "A->B", inner_splits=1, preprocess="zscore", zscore_by="subject").model
    two_rows, eight_rows = (
        model.predict(Dataset(data.X[rows], {"label": [None] * len(rows)}), method=method)
        for rows in ([0, 1], range(8))
    )
    np.testing.assert_allclose(two_rows["decision"], eight_rows["decision"][:2], atol=1e-7)


def test_fit_reports_expected_accuracy_and_predict_reports_assumptions(cli, working_directory):
    data = make_data(subjects=14, effect=0.3)
    is_new = (data.samples["subject"].astype(int) >= 10).to_numpy()
    save_npz(working_directory / "old.npz", select_rows(data, ~is_new))
    save_npz(working_directory / "new.npz", select_rows(data, is_new))
    arguments = ["--dataset", "old.npz", "--method", "disvm", "--task", "A->B", "--inner-splits", "2"]
    assert "accuracy_alone applies" in cli("fit", *arguments).stdout
    (sweep_result,) = json.loads(cli("sweep", *arguments, "--repeats=1", "--json").stdout)
    assert (
        f"expect {format_percent(sweep_result['accuracy_alone'])}% of `tlbench predict`"
        in cli("fit", *arguments).stdout
    )
    invocation = cli("predict", "model.tlbench", "new.npz", "--together")
    table = pd.read_csv(io.StringIO(invocation.stdout))
    assert f"32 labelled rows: {format_percent((table['label'] == table['predicted']).mean())}%" in invocation.stderr
    assert "--together assumes" in invocation.stderr
    (working_directory / "model_training.npz").unlink()
    cli("predict", "model.tlbench", "new.npz")
    assert "model_training.npz" in cli("predict", "model.tlbench", "new.npz", "--together", expect=2).stderr


def test_cross_decoding_trains_on_source_rows_of_other_subjects():
    data = make_data(effect=0.3)
    sweep = plan_sweep(data, "svm", protocol="cross", preprocess="none", set={"C": 0.01})
    table = compute_result(sweep).tables["predictions"]
    subject = data.samples["subject"]
    for _, fold_table in table.groupby("fold"):
        train = (data.samples["experiment"] == "A") & ~subject.isin(fold_table["subject"])
        oracle = SVC(kernel="linear", C=0.01, tol=1e-8).fit(data.X[train], data.samples["label"][train])
        np.testing.assert_allclose(
            fold_table["decision"], oracle.decision_function(data.X[fold_table["row"]]), atol=1e-4
        )
    assert sweep.metadata.trained_on == "trained on A (without the held-out subjects), with no label of B"


@pytest.mark.parametrize(
    ("method", "task", "options", "sentence"),
    [
        ("svm", "A->B", {}, "A and 80% of B's subjects"),
        ("svm-t", "A->B", {"folds": "all"}, "all but one of B's subjects"),
        ("svm", "B->B", {"folds": 2}, "50% of B's subjects"),
        ("svm", "A->B", {"protocol": "unsupervised"}, "A, with no label of B"),
        ("svm", "A->B", {"protocol": "new-subject"}, "A (without the held-out subjects) and 80% of B's subjects"),
    ],
)
def test_trained_on_describes_training_rows(method, task, options, sentence):
    assert plan_sweep(make_data(), method, task, **options).metadata.trained_on == f"trained on {sentence}"


@pytest.mark.slow
def test_pairs_task_prints_train_by_test_matrix(cli, working_directory):
    save_npz(working_directory / "toy.npz", make_data(experiments="ABC", effect=0.15))
    options = "--dataset toy.npz --method svm --task pairs --protocol cross --repeats 1 --set C=1 --json"
    invocation = cli("sweep", *options.split())
    accuracies = {result["task"]: format_percent(result["accuracy"]) for result in json.loads(invocation.stdout)}
    assert len(accuracies) == 9
    for text in (invocation.stderr, cli("compare").stdout):
        assert ["B", *(accuracies[f"B->{test}"] for test in "ABC")] in [line.split() for line in text.splitlines()]
        assert "± 0.0" not in text


def test_task_wildcards_expand():
    data = make_data(experiments="ABC")
    for text, expected in {
        "*->B": ["A&C->B"],
        "A->*": ["A->B", "A->C"],
        "*->*": ["B&C->A", "A&C->B", "A&B->C"],
    }.items():
        assert list(map(str, resolve_tasks(text, data))) == expected
    with pytest.raises(InputError, match="--column experiment=site"):
        plan_sweep(make_data(experiments="A"), "svm", "*->*")


@pytest.mark.slow
def test_leave_one_site_out_from_table(cli, working_directory):
    data = simulate_patients(0, effect=0.5, subject_count=90)
    table = data.samples.drop(columns="experiment").rename(columns={"site": "Site", "label": "dx"})
    table.loc[table["Site"] == 5, "dx"] = "0"  # A site of controls alone cannot be scored.
    table.join(pd.DataFrame(data.X).add_prefix("v")).to_csv("sites.csv", index=False)
    options = "--column experiment=site --column label=dx --covariate age --protocol unsupervised --repeats 1"
    methods = "--method combat+svm --method tca --inner-splits 1 --task *->* --json"
    invocation = cli("sweep", "--dataset=sites.csv", *options.split(), *methods.split())
    results = [result for result in json.loads(invocation.stdout) if result["method"] == "combat+svm"]
    assert [result["task"][-1] for result in results] == list("01234")
    assert results[0]["pooled"]["accuracy"] == pytest.approx(np.mean([result["accuracy"] for result in results]))
    assert results[0]["pooled"]["interval"][0] > 0.7 > min(result["confound_accuracy"] for result in results)
    assert "Pooled over the targets" in invocation.stderr


def test_column_roles_apply_to_npz_dataset(working_directory):
    data = tlbench.load_dataset(
        save_npz(working_directory / "toy.npz", replace(simulate_patients(0), covariates={})),
        column={"experiment": "site", "subject": "none"},
        covariate=["age"],
    )
    assert (len(data.experiments), "subject" in data.samples, data.covariates) == (6, False, {"age": "continuous"})
    with pytest.raises(InputError, match="Unknown column 'sight'"):
        tlbench.load_dataset("toy.npz", column=["experiment=sight"])


def test_forced_choice_scores_pairs_within_subject():
    result = evaluate_sweep(make_data(cell=(0, 1), subjects=20, effect=0.2), "svm", repeats=2)
    by_pair = result.tables["predictions"].pivot_table("decision", ["repeat", "subject"], "label")
    metrics = result.metrics
    assert metrics["forced_choice"] == pytest.approx((by_pair["1"] > by_pair["0"]).mean())
    assert metrics["forced_choice_low"] < metrics["forced_choice"] < metrics["forced_choice_high"]
    assert "forced_choice" not in evaluate_sweep(simulate_patients(0), "svm", set={"C": 1}).metrics


COUNTS = st.lists(st.integers(0, 10), min_size=8, max_size=8)


@given(st.lists(st.tuples(COUNTS, COUNTS), min_size=1, max_size=4), st.integers(2, 8), st.integers(0, 4))
def test_intervals_agree_with_p_values(pairs, unit_count, shift):
    pairs = [*pairs, ([shift + 5] * 8, [5] * 8)]
    table = tabulate_differences(
        [([make_unit_scores(a[:unit_count])], [make_unit_scores(b[:unit_count])]) for a, b in pairs]
    )
    assert (((table["low"] > 0) | (table["high"] < 0)) == (table["p_holm"] < 0.05)).all()
    assert (table["low"] < table["high"]).all()
    choice = estimate_score([make_unit_scores(pairs[0][0][:unit_count])], null_value=0.5)
    assert (choice.low > 0.5 or choice.high < 0.5) == (choice.p_value < 0.05)


def test_equal_accuracies_format_identically():
    assert len({format_percent(0.7625 + error) for error in (-2e-16, 0, 2e-16)}) == 1
    assert format_percent(-1e-17) == "0.0"


def test_method_requiring_target_rows_has_no_accuracy_alone_in_cross_protocol():
    class TargetShiftMethod(tlbench.EmbeddingMethod):
        name = "shifts"

        def fit(self, rows, labels):
            mean = rows.X[rows.is_target].mean(axis=0)
            return lambda new: new.X - new.is_target[:, None] * mean

    assert "accuracy_alone" in evaluate_sweep(make_data(), TargetShiftMethod(), inner_splits=1).metrics
    assert (
        "accuracy_alone"
        not in evaluate_sweep(make_data(), TargetShiftMethod(), protocol="cross", inner_splits=1).metrics
    )
