"""Complete sweeps with real Dask and MLflow."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from tests.helpers import evaluate_sweep, make_data
from tlbench import Dataset
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.run_writer import write_pending_figures


def test_run_stores_settings_metrics_and_tables(sweep):
    data = make_data(effect=0.2)
    (result,) = sweep(data, "disvm", "A->B", repeats=2)
    client = ExperimentClient().mlflow_client
    run = client.get_run(result.run_id)
    assert run.info.status == "FINISHED"
    assert (
        run.data.params.items()
        >= {"protocol": "subject", "repeats": "2", "data_fingerprint": data.fingerprint()}.items()
    )
    assert run.data.tags["version.numpy"] == np.__version__
    assert run.data.metrics["accuracy"] == result.accuracy == evaluate_sweep(data, repeats=2).metrics["accuracy"]
    assert not [name for name in run.data.metrics if name.startswith("fold")]  # The UI would show the last fold's.
    assert "99999" not in repr(run.data.metrics)
    assert [
        (dataset_input.dataset.name, dataset_input.dataset.digest) for dataset_input in run.inputs.dataset_inputs
    ] == [("toy", data.fingerprint())]
    description = run.data.tags["mlflow.note.content"]
    selection_counts = result.folds["param_C"].value_counts()
    for text in (result.trained_on, f"{100 * result.interval[0]:.1f} to ", f"({selection_counts.max()} of 10 folds)"):
        assert text in description
    client = ExperimentClient()
    for _ in range(2):
        write_pending_figures(client)
    for name in ("folds", "search"):
        assert ElementTree.fromstring(client.read_artifact(run, f"{name}.svg")).tag.endswith("svg")
        assert client.get_run(result.run_id).data.tags["mlflow.note.content"].count(f"{name}.svg") == 1
    assert len(result.trials) == 10 * 12
    predictions = result.predictions
    assert len(predictions) == 2 * 40
    assert predictions["label"].tolist() == data.samples["label"][predictions["row"]].tolist()


def test_stored_labels_remain_strings(sweep, working_directory):
    (result,) = sweep(make_data(cell=("=1+1", "NA", "'quoted", "-1")), "svm", "A->B")
    assert set(result.predictions["label"]) == {"=1+1", "NA", "'quoted", "-1"}
    (predictions_path,) = working_directory.rglob("predictions.csv")
    assert ",=" not in predictions_path.read_text()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_results_do_not_depend_on_worker_count(sweep, workers):
    data = make_data(effect=0.2)
    (parallel,) = sweep(data, "disvm", "A->B")
    (serial,) = sweep(data, "disvm", "A->B", scheduler=None, workers=workers, rerun=True)
    assert serial.run_id != parallel.run_id
    pd.testing.assert_frame_equal(serial.predictions, parallel.predictions, check_exact=True)
    pd.testing.assert_frame_equal(serial.trials, parallel.trials, check_exact=True)


@pytest.mark.slow
def test_script_needs_no_main_guard(working_directory):
    (working_directory / "script.py").write_text(
        "import tlbench\nprint('start')\n"
        "print(tlbench.sweep(tlbench.load_dataset('simulated'), method='svm', task='A->B', repeats=1)[0].task)"
    )
    process = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=100)
    assert (process.stdout, process.stderr) == ("start\nA->B\n", "")


def test_single_experiment_needs_no_task(sweep):
    data = make_data(experiments="A")
    (result,) = sweep(Dataset(data.X, data.samples.drop(columns="experiment")), "disvm")
    assert result.accuracy > 0.9
