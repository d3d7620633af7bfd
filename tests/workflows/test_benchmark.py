"""The real datasets, and the benchmark over datasets."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import tlbench
from tests.helpers import compute_accuracy, make_data, save_npz
from tests.tracking.leaderboards import read_leaderboards
from tlbench import InputError
from tlbench.reporting.benchmark import BenchmarkResult
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard import refresh_leaderboards
from tlbench.workflows.benchmark import DATASETS

FAST_OPTIONS = {"repeats": 1, "folds": 2, "inner_splits": 2, "workers": 0}


def make_toy_datasets():
    """Simulate two datasets with the same task name and different accuracies."""
    return [
        replace(make_data(seed, effect=effect), name=name, tasks=["A->B"])
        for seed, (name, effect) in enumerate({"easy": 0.5, "hard": 0.05}.items())
    ]


def read_benchmark_ranking():
    (rows,) = (rows for name, rows in read_leaderboards().items() if name.startswith("Benchmark"))
    return rows


def test_builtin_datasets_are_complete_and_balanced(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("TLBENCH_CACHE", str(tmp_path))
    objects = tlbench.load_dataset("objects")
    assert len(list(tmp_path.rglob("*.pt"))) == 3
    assert objects.samples.groupby("study")["subject"].nunique().tolist() == [30, 6, 11]
    datasets = [tlbench.load_dataset(name) for name in DATASETS]
    assert (len(datasets), sum(len(data.tasks) for data in datasets)) == (15, 32)
    for data in datasets:
        counts = data.samples.groupby(["experiment", "subject"])["label"].value_counts().unstack()
        assert (counts == 1).all(axis=None)
        assert list(data.described_experiments) == data.experiments
    assert tlbench.load_dataset("studies").X.shape == (7792, 453)


@pytest.mark.slow
def test_benchmark_ranks_methods_that_ran_every_task(working_directory):
    easy, hard = make_toy_datasets()
    result = tlbench.benchmark("svm", [easy, hard], **FAST_OPTIONS)
    expected = [compute_accuracy(data, "svm", folds=2, inner_splits=2) for data in (easy, hard)]
    assert result.table["svm"].tolist() == expected and expected[0] > expected[1]

    tlbench.sweep(easy, "knn", "A->B", **FAST_OPTIONS)
    assert list(read_benchmark_ranking()) == ["svm"]
    tlbench.sweep(hard, "knn", "A->B", **FAST_OPTIONS)
    rows = read_benchmark_ranking()
    assert rows["svm"].data.metrics["accuracy"] == pytest.approx(np.mean(expected), abs=1e-4)
    assert rows["svm"].data.metrics["mean_rank"] + rows["knn"].data.metrics["mean_rank"] == 3
    experiment_ids = re.findall(r"experiments/(\d+)/runs\?", rows["svm"].data.tags["mlflow.note.content"])
    assert [
        ExperimentClient().mlflow_client.get_experiment(experiment_id).name[:4] for experiment_id in experiment_ids
    ] == ["easy", "hard"]

    ExperimentClient().mlflow_client.delete_run(rows["knn"].info.run_id)
    refresh_leaderboards(ExperimentClient())
    assert [list(rows) for rows in read_leaderboards().values()] == [["svm"]] * 3
    tlbench.report(figures="figures")
    assert "Benchmark of 2 datasets (easy, hard)" in (working_directory / "report.html").read_text()
    assert (working_directory / "figures/benchmark-1.pdf").exists()


@pytest.mark.slow
def test_plugin_is_ranked_against_baselines_when_another_fails(cli, working_directory):
    save_npz(working_directory / "toy.npz", make_data(experiments="A"))
    (working_directory / "mine.py").write_text(
        "import tlbench\nfrom sklearn.linear_model import RidgeClassifier as Ridge\n"
        "@tlbench.hookimpl\ndef tlbench_methods():\n"
        "    return [tlbench.SklearnClassifier(name, Ridge(a)) for name, a in (('mine', 1), ('broken', -1))]\n"
    )
    options = "--dataset toy.npz --plugin mine.py --repeats 1 --folds 2 --inner-splits 2 --workers 0 --json"
    output = cli("benchmark", "--method", "mine", "--method", "broken", *options.split(), expect=1)
    ranked = {row["method"] for row in json.loads(output.stdout)["methods"]}
    assert ranked == {"mine", "svm", "disvm", "centered-svm", "adaptive-rls"}
    assert "broken failed" in output.stderr


def test_paired_tests_over_datasets():
    result = SimpleNamespace(table=pd.DataFrame({"a": 0.9 - np.arange(7) / 100, "b": 0.5, "c": 0.5}))
    pairs = BenchmarkResult.pairs.func(result)
    assert pairs["wins"].tolist() == [7, 7, 0]
    assert pairs["p_holm"].tolist() == pytest.approx([3 * 2 / 2**7, 3 * 2 / 2**7, 1])


def test_duplicate_datasets_are_rejected():
    easy, hard = make_toy_datasets()
    with pytest.raises(InputError, match="same data"):
        tlbench.benchmark("svm", [easy, replace(easy, name="duplicate")])
    with pytest.raises(InputError, match="Two datasets are named easy"):
        tlbench.benchmark("svm", [easy, replace(hard, name="easy")])


def test_methods_run_with_and_without_reference_where_supported(working_directory):
    reference = replace(make_data(5, experiments="RS"), name="external")
    result = tlbench.benchmark(
        ["adaptive-rls", "whiten+rls", "rls"], make_toy_datasets()[0], reference=reference, **FAST_OPTIONS
    )
    with_reference = {"adaptive-rls (reference=external)", "whiten+rls (reference=external)"}
    assert set(result.table) == {"adaptive-rls", "rls", *with_reference}
