"""Grouping, ranking and baselines of finished sweeps."""

import io

import pandas as pd
import pytest

import tlbench
from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison
from tlbench import InputError


@pytest.mark.slow
def test_compare_matches_sweep_results_and_highlights_best(sweep, cli):
    results = sweep(make_data(effect=0.2), ["disvm", "svm", "svm-t"], ["A->B", "B->A"], repeats=2)
    rows = [{"method": result.method, "task": result.task, "accuracy": result.accuracy} for result in results]
    expected = pd.DataFrame(rows).pivot_table("accuracy", "method", "task")
    table = tlbench.compare()
    pd.testing.assert_frame_equal(table[["A->B", "B->A"]], expected, check_names=False)
    assert table["average"].tolist() == pytest.approx(expected.mean(axis=1).tolist())
    best_percent = 100 * table["average"].max()
    assert f"*{best_percent:.1f}" in cli("compare").stdout
    assert f"**{best_percent:.1f}**" in cli("compare", "--format", "markdown").stdout
    csv_table = pd.read_csv(io.StringIO(cli("compare", "--format", "csv").stdout))
    assert csv_table["A->B"].tolist() == pytest.approx(table["A->B"].tolist())
    assert tlbench.comparisons()[0].mean_ranks.tolist() == expected.rank(ascending=False).mean(axis=1).tolist()


@pytest.mark.slow
def test_sweeps_with_different_designs_form_separate_comparisons(sweep, cli):
    data = make_data()
    for overrides in ({}, {"protocol": "new-subject"}, {"seed": 1}, {"folds": 2}):
        sweep(data, "svm", "A->B", **overrides)
    sweep(make_data(1), "svm", "A->B")
    assert len(tlbench.comparisons()) == cli("compare").stdout.count("== toy") == 5
    with pytest.raises(InputError, match="cannot share a table"):
        tlbench.compare()
    assert tlbench.compare(protocol="new-subject").shape == (1, 2)


@pytest.mark.slow
def test_variant_with_missing_task_is_unranked(sweep, cli):
    data = make_data(effect=0.15)
    sweep(data, "disvm", ["A->B", "B->A"])
    sweep(data, "disvm", "A->B", set={"C": 1})
    table = tlbench.compare()
    assert table.index.tolist() == ["disvm", "disvm (C=1)"]
    assert table["average"]["disvm"] == pytest.approx(table.loc["disvm", ["A->B", "B->A"]].mean())
    assert pd.isna(table["average"]["disvm (C=1)"])
    assert "Not ranked, for lack of some of the averaged tasks: disvm (C=1)" in cli("compare").stdout

    assert tlbench.compare(dataset="data/toy.npz", task="B -> A", method="paper").index.tolist() == ["disvm"]
    assert tlbench.compare(data_fingerprint=data.fingerprint()[:6], seed=0).equals(table)
    with pytest.raises(InputError, match="Unknown seed among the matching sweeps: '7'"):
        tlbench.compare(seed=7)


def test_transfer_baseline_has_same_steps_as_method():
    data = make_data(effect=0.3, offsets=3)
    runs = [InMemoryRun(data, method) for method in ("svm", "center+svm", "svm-t", "center+svm-t")]
    baselines = build_comparison(*runs).transfer.set_index("method")["baseline"].to_dict()
    assert baselines == {"svm (C=1)": "svm-t (C=1)", "center+svm (C=1)": "center+svm-t (C=1)"}
