"""Leaderboards stay consistent with the sweeps. test_ui.py checks them in a browser."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import tlbench
from tests.helpers import make_data, save_npz
from tests.tracking.leaderboards import read_leaderboards
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard import refresh_leaderboards
from tlbench.tracking.leaderboard_table import get_row_colour


def read_scores():
    (rows,) = read_leaderboards().values()
    return {name: run.data.metrics.get("accuracy") for name, run in rows.items()}


@pytest.mark.slow
def test_variant_on_one_task_leaves_ranking_unchanged(sweep):
    data = make_data(effect=0.15)
    sweep(data, ["disvm", "svm"], ["A->B", "B->A"])
    initial_scores = read_scores()
    assert initial_scores == pytest.approx(tlbench.compare()["average"].to_dict(), abs=1e-4)
    for C in (0.1, 1, 10):
        sweep(data, "svm", "A->B", set={"C": C})
    assert read_scores() == initial_scores | dict.fromkeys(["svm (C=0.1)", "svm (C=1)", "svm (C=10)"])
    sweep(data, "svm", "B->A", set={"C": 1})
    assert read_scores()["svm (C=1)"] == pytest.approx(tlbench.compare()["average"]["svm (C=1)"], abs=1e-4)


def test_next_command_removes_deleted_sweeps(sweep, cli):
    first, second = sweep(make_data(effect=0.15), "svm", ["A->B", "B->A"])
    ExperimentClient().mlflow_client.delete_run(first.run_id)
    cli("compare")
    (rows,) = read_leaderboards().values()
    (row,) = rows.values()
    assert row.data.metrics["accuracy"] == row.data.metrics["on A from B"] == pytest.approx(second.accuracy)
    assert "on B from A" not in row.data.metrics
    ExperimentClient().mlflow_client.delete_run(second.run_id)
    sweep(replace(make_data(1), name="other"), "svm", "A->B")
    assert [name.partition(",")[0] for name in read_leaderboards()] == ["other"]
    ExperimentClient().mlflow_client.restore_run(second.run_id)
    cli("compare")
    assert len(read_leaderboards()) == 2


def test_deleted_row_or_leaderboard_excludes_sweeps_reversibly(sweep, cli):
    data = make_data()
    client = ExperimentClient().mlflow_client
    sweep(data, ["disvm", "svm"], "A->B")
    sweep(data, "svm", "A->B", rerun=True)
    (rows,) = read_leaderboards().values()
    client.delete_run(rows["svm"].info.run_id)
    cli("compare")
    assert list(read_scores()) == tlbench.compare().index.tolist() == ["disvm"]
    client.restore_run(rows["svm"].info.run_id)
    assert len(tlbench.compare()) == 2

    client.delete_experiment(rows["svm"].info.experiment_id)
    refresh_leaderboards(ExperimentClient())
    assert not read_leaderboards()
    assert sweep(data, "svm", "A->B")[0].reused
    assert list(read_scores()) == ["svm"]


def test_names_distinguish_selections_and_simulated_data(sweep, cli, working_directory):
    save_npz(working_directory / "toy.npz", make_data(cell=("a", "b", "c")))
    for keep in ("a,b", "a,c"):
        cli("sweep", "--dataset", "toy.npz", "--keep", keep, "--method", "svm", "--task", "A->B", "--repeats", 1)
    for data in (make_data(), make_data(1), replace(make_data(2), simulated=True)):
        sweep(data, "svm", "A->B")
    titles = [comparison.title for comparison in tlbench.comparisons()]
    assert len(set(titles)) == len(read_leaderboards()) == 5
    assert titles[-1] == "toy.npz, labels a,b, protocol subject, 1 repeat"
    data_names = {run.info.run_name.removeprefix("svm A->B on ") for run in ExperimentClient().find_runs(kind="sweep")}
    assert data_names == {"toy", "toy (simulated data)", "toy.npz, labels a,b", "toy.npz, labels a,c"}
    assert ["svm (simulated)"] in map(list, read_leaderboards().values())


def test_leaderboards_of_release_0_1_are_replaced(working_directory, cli):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility/be9b98c.zip", working_directory)
    (old_name,) = read_leaderboards()
    cli("compare")
    (new_name,) = read_leaderboards()
    assert new_name != old_name
    assert read_scores() == pytest.approx(tlbench.compare()["average"].to_dict(), abs=1e-4)


def test_row_colours_are_distinct():
    assert len(set(map(get_row_colour, range(200)))) == 200
