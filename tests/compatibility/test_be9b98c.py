"""Files of release 0.1.0 open and give the values that it printed. See make_be9b98c.py."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tlbench

LINEAR_MODELS = ["svm", "disvm", "disvm-zscore", "images"]
NON_LINEAR_MODELS = ["disvm-rbf", "disvm-rbf-zscore", "disvm-rbf-age", "meda", "mida", "pca-t-rbf"]


@pytest.fixture(autouse=True)
def release_files(working_directory):
    shutil.unpack_archive(Path(__file__).parent / "be9b98c.zip", working_directory)


def assert_matches_release(table, name, keys, changed_columns=()):
    """Compare `table` with printed/<name>.csv, ignoring added columns and row order."""
    expected = pd.read_csv(f"printed/{name}.csv").set_index(keys).sort_index().drop(columns=list(changed_columns))
    actual = table.set_index(keys).sort_index()[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_index_type=False, check_names=False)


@pytest.mark.parametrize("source", ["old.npz", "aged.toml"])
def test_datasets_load(source):
    data = tlbench.load_dataset(source)
    table = pd.read_csv("old.csv")
    np.testing.assert_allclose(data.X, table.filter(regex=r"^v\d"), rtol=1e-6)
    for column in ("experiment", "subject", "label"):
        assert data.samples[column].tolist() == table[column].astype(str).tolist()
    if source == "aged.toml":
        assert (data.name, data.simulated, data.covariates) == ("aged", True, {"age": "continuous"})


def test_sweep_statistics_are_unchanged():
    (comparison,) = tlbench.comparisons()
    for metric in ("accuracy", "p_value"):
        assert_matches_release(tlbench.compare(metric).reset_index(), metric, ["method"])
    assert_matches_release(comparison.intervals, "intervals", ["method", "task"])
    assert_matches_release(comparison.pairs, "pairs", ["better", "worse"], changed_columns=["low", "high"])


def test_prediction_tables_are_complete():
    (comparison,) = tlbench.comparisons()
    for method, accuracy in pd.read_csv("printed/accuracy.csv", index_col=0)["A->B"].items():
        table = comparison.predictions[method, "A->B"]
        assert len(table) == 64
        assert (table["label"] == table["predicted"]).mean() == pytest.approx(accuracy)


@pytest.mark.slow
def test_compare_and_report_show_stored_accuracies(cli):
    cli("compare", "--output", "compare.csv")
    assert_matches_release(pd.read_csv("compare.csv"), "compare", ["method"])
    cli("report")
    terminal = cli("compare").stdout
    page = Path("report.html").read_text(encoding="utf-8")
    for method, accuracy in pd.read_csv("printed/accuracy.csv", index_col=0)["A->B"].items():
        for text in (terminal, page):
            assert method in text
            assert f"{100 * accuracy:.1f}" in text


@pytest.mark.parametrize("name", [*LINEAR_MODELS, *NON_LINEAR_MODELS])
def test_model_decisions_are_unchanged(cli, name):
    new_data = "new-images.csv" if name == "images" else "new.csv"
    actual = pd.read_csv(io.StringIO(cli("predict", f"models/{name}.tlbench", new_data).stdout))
    expected = pd.read_csv(f"printed/{name}.csv")
    assert actual["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(actual["decision"], expected["decision"], rtol=1e-4, atol=1e-6)


def test_centered_model_loads_and_predicts():
    table = tlbench.Model.load("models/centered-svm.tlbench").predict("new.npz")
    assert (len(table), set(table["predicted"])) == (8, {"go", "stop"})


def test_truncated_table_without_checksum_is_detected():
    path = next(Path("mlruns").rglob("predictions.csv"))
    path.write_text("".join(path.read_text().splitlines(True)[:-2]))
    with pytest.raises(tlbench.TlbenchError, match="cut short"):
        [comparison.intervals for comparison in tlbench.comparisons()]
