"""The tables and figures of sensitivity and learning curves."""

import io

import pandas as pd
import pytest

import tlbench
from tests.helpers import compute_accuracy, make_data, save_npz
from tlbench import InputError
from tlbench.tracking.client import ExperimentClient


@pytest.mark.slow
def test_sensitivity_fixes_other_parameters_and_includes_zero(cli, working_directory):
    data = make_data(effect=0.15)
    options = "--method disvm --task A->B --parameter lam --set C=1 --repeats 1"
    cli("sensitivity", "--dataset", save_npz(working_directory / "toy.npz", data), *options.split())
    client = ExperimentClient()
    (run,) = client.find_runs(kind="sensitivity")
    table = pd.read_csv(io.BytesIO(client.read_artifact(run, "curve.csv")))
    assert table["lam"].tolist() == [0, 0.1, 1, 10, 100, 1000]
    assert table["accuracy"].tolist() == [compute_accuracy(data, set={"C": 1, "lam": lam}) for lam in table["lam"]]
    assert (working_directory / "sensitivity.png").exists()
    with pytest.raises(InputError, match="no finished sweep"):
        tlbench.compare()


def test_sensitivity_to_gamma_uses_rbf_classifier(working_directory, cluster):
    curve = tlbench.sensitivity(
        make_data(), "tca", "A->B", parameter="gamma", values=[1, 1e4], repeats=1, scheduler=cluster
    )
    assert "classifier=rbf" in curve.title
    assert curve.table["accuracy"][0] > 0.8 > curve.table["accuracy"][1]


@pytest.mark.slow
def test_learning_curve_rises_to_score_of_full_sweep(working_directory, cluster):
    data = make_data(subjects=15, effect=0.2, features=100)
    table = tlbench.learning_curve(data, "disvm", "A->B", repeats=2, inner_splits=4, scheduler=cluster).table
    scores = table.pivot_table("accuracy", "labelled target subjects", "method")
    assert scores.index.tolist() == [2, 4, 6, 8, 12]
    assert scores["svm-t"][12] == compute_accuracy(data, "svm-t", repeats=2)
    assert scores["svm-t"][2] < min(scores["svm-t"][12], scores["disvm"][2])
