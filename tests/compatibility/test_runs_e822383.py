"""The runs that commit e822383 stored give the results that it printed. See make_e822383.py."""

import html
import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tlbench
from tlbench.reporting.benchmark import BenchmarkResult
from tlbench.tracking.benchmarks import BenchmarkSweeps, load_benchmarks
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard import load_active_sweeps, refresh_leaderboards
from tlbench.tracking.leaderboard_storage import delete_leaderboard, list_leaderboards


@pytest.fixture(autouse=True)
def stored_runs(working_directory):
    shutil.unpack_archive(Path(__file__).parent / "e822383.zip", working_directory)


def read_printed_json(name):
    return json.loads(Path("printed", name).read_text(encoding="utf-8"))


def assert_equals_printed_table(csv_text, name):
    """Compare the printed columns. Later releases may add others."""
    expected = pd.read_csv(Path("printed", name))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(csv_text))[expected.columns], expected, rtol=1e-10)


def read_commands(path):
    lines = html.unescape(Path(path).read_text(encoding="utf-8")).replace("<pre>", "").splitlines()
    return [line for line in lines if line.startswith(("tlbench sweep ", "tlbench benchmark "))]


def read_leaderboard_rows(client):
    """Return (leaderboard name, row name) → run."""
    rows = {}
    for experiment in list_leaderboards(client):
        for run in client.search_runs("", [experiment.experiment_id]):
            rows[experiment.name, run.info.run_name] = run
    return rows


def test_titles_intervals_and_pairs():
    comparisons = tlbench.comparisons()
    assert [comparison.title for comparison in comparisons] == read_printed_json("titles.json")
    for index, comparison in enumerate(comparisons):
        assert_equals_printed_table(comparison.intervals.to_csv(index=False), f"intervals-{index}.csv")
        assert_equals_printed_table(comparison.pairs.to_csv(index=False), f"pairs-{index}.csv")


def test_compare_csv(cli):
    assert_equals_printed_table(cli("compare", "--format", "csv").stdout, "compare.csv")


def test_benchmark_summary():
    client = ExperimentClient(create=False)
    (benchmark,) = load_benchmarks(client)
    runs, _ = load_active_sweeps(client)
    summary = BenchmarkResult(BenchmarkSweeps.from_runs(runs, benchmark)).to_json()
    expected = read_printed_json("benchmark.json")
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.slow
def test_report_commands():
    (page_path,) = tlbench.report()
    expected = read_commands("printed/commands.html")
    assert len(expected) == 7
    assert read_commands(page_path) == expected


@pytest.mark.slow
def test_leaderboards_keep_their_rows_and_rebuild_identically():
    client = ExperimentClient(create=False)
    stored_rows = read_leaderboard_rows(client)
    links = refresh_leaderboards(client)
    expected_titles = {*read_printed_json("titles.json"), read_printed_json("benchmark.json")["title"], "every sweep"}
    assert {link.title for link in links} == expected_titles
    refreshed_ids = {key: run.info.run_id for key, run in read_leaderboard_rows(client).items()}
    assert refreshed_ids == {key: run.info.run_id for key, run in stored_rows.items()}

    for experiment in list_leaderboards(client):
        delete_leaderboard(client, experiment)
    assert not read_leaderboard_rows(client)
    refresh_leaderboards(client)
    rebuilt_metrics = {key: run.data.metrics for key, run in read_leaderboard_rows(client).items()}
    assert rebuilt_metrics == {key: run.data.metrics for key, run in stored_rows.items()}
