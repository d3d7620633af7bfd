"""The `sweep` command, and the errors that it reports."""

import json

import numpy as np
import pytest

from tests.helpers import make_data, run_program, save_npz


@pytest.mark.slow
def test_sweep_in_empty_directory(tmp_path):
    process = run_program("sweep", "--method", "disvm", "--task", "A&B->C", "--json", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    (result,) = json.loads(process.stdout)
    assert (
        result.items() >= {"method": "disvm", "task": "A&B->C", "dataset": "simulated", "protocol": "subject"}.items()
    )
    for text in (f"{100 * result['accuracy']:.1f} ± ", "simulated data", "chance", "tlbench ui"):
        assert text in process.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mlflow.db", "mlruns"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method disvn --task A->B", "Did you mean 'disvm'?"),
        ("--method disvm --task a->B", "Unknown experiment 'a'. Did you mean 'A'?"),
        ("--method disvm --task A->B --set lamda=1", "Did you mean 'lam'?"),
        ("--method disvm --task A->B --set C=-1", "C must be a positive number"),
        ("--method disvm --task A->B --set C", "NAME=VALUE"),
        ("--method disvm --task A->B --protocol subjects", "Did you mean 'subject'?"),
        ("--method disvm --task A->B --group-by site", "Unknown column 'site'"),
        ("--method disvm --task A->B --folds 1", "folds must be"),
        ("--method disvm --task A->B --trials 5", "tpe or random"),
        ("--method disvm --task A->B --workers -1", "workers must be"),
        ("--method disvm --task A", "in quotes"),
        ("--method disvm", "Name a task"),
        ("--method disvm --task A->B->A", "Malformed task"),
        ("--method disvm --task A&->B", "Malformed task"),
        ("--method disvm --task A&B->B", "among the sources"),
        ("--method disvm --task A->B --folds 11", "has 10 subjects, too few for 11 folds"),
        (
            "--method svm-t --task A->B --protocol unsupervised",
            "svm-t cannot run on A->B: it needs target labels",
        ),
    ],
)
def test_invalid_option_is_reported_before_run_is_created(cli, working_directory, options, message):
    result = cli("sweep", "--dataset", save_npz(working_directory / "toy.npz", make_data()), *options.split(), expect=2)
    assert message in result.stderr
    assert not (working_directory / "mlruns").exists()


@pytest.mark.parametrize(
    ("method", "cell", "value", "message"),
    [
        ("svm", (0, 1), np.nan, "NaN or infinite features in 1 of its rows, first at X[3, 4]"),
        ("svm", (0, 1), np.inf, "NaN or infinite"),
        (
            "svm",
            lambda e, s: (0, 1, 2 if (e, s) == ("B", 0) else 1),
            0,
            "Class '2' is missing from svm's training rows",
        ),
        ("svm", lambda e, s: (0, 1) if e == "A" else (2, 3), 0, "share no class"),
        ("svm", lambda e, s: (s + 0.25, s + 0.5), 0, "The label looks continuous"),
        ("residualize+svm", (0, 1), 0, "needs a site column or covariates"),
    ],
)
def test_invalid_data_is_reported_before_run_is_created(cli, working_directory, method, cell, value, message):
    data = make_data(cell=cell)
    data.X[3, 4] = value
    result = cli(
        "sweep",
        "--dataset",
        save_npz(working_directory / "toy.npz", data),
        "--method",
        method,
        "--task",
        "A->B",
        expect=2,
    )
    assert message in result.stderr
    assert not (working_directory / "mlruns").exists()


def test_invalid_option_is_reported_before_data_is_loaded(cli):
    assert (
        "Did you mean 'lam'" in cli("sweep", "--dataset=absent.csv", "--method=disvm", "--set=lamb=1", expect=2).stderr
    )
