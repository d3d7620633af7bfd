"""Small datasets, and ways to run tlbench, that many tests share."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nibabel
import numpy as np
import pandas as pd
import psutil

from tlbench import Dataset
from tlbench.config import EvaluationSettings
from tlbench.evaluation.features import build_task_rows
from tlbench.evaluation.planning import plan_sweeps
from tlbench.execution.executor import compute_result
from tlbench.plugins.registry import Registry
from tlbench.workflows.experiment import resolve_methods

REGISTRY = Registry()
BUILT_IN = [name for name, method in REGISTRY.methods.items() if type(method).__module__.startswith("tlbench.")]
TLBENCH = [sys.executable, "-m", "tlbench"]


def make_data(seed=0, *, subjects=10, experiments="AB", cell=(0, 0, 1, 1), features=60, effect=0.5, offsets=1.0):
    """Simulate a dataset. `cell` holds the labels of an experiment × subject cell, or is a function of the two."""
    rng = np.random.default_rng(seed)
    samples = pd.DataFrame(
        {"label": label, "experiment": experiment, "subject": subject, "run": index % 2}
        for experiment in experiments
        for subject in range(subjects)
        for index, label in enumerate(cell(experiment, subject) if callable(cell) else cell)
    )
    X = rng.normal(size=(len(samples), features))
    for column, scale in (("subject", offsets), ("experiment", offsets / 2), ("label", effect)):
        codes, names = pd.factorize(samples[column])
        X += scale * rng.normal(size=(len(names), features))[codes]
    return Dataset(X, samples, "toy")


def plan_sweep(data, method="disvm", task="A->B", set=None, reference=None, **options):
    settings = EvaluationSettings.from_options(**{"repeats": 1, "inner_splits": 4, **options})
    requests = resolve_methods(method, REGISTRY)
    return plan_sweeps(data, requests, task, set or {}, settings, reference_data=reference)[0]


def build_sweep_rows(spec):
    return build_task_rows(spec.design, spec.tuner)


def evaluate_sweep(*arguments, **options):
    return compute_result(plan_sweep(*arguments, **options))


def compute_accuracy(*arguments, **options):
    return evaluate_sweep(*arguments, **options).metrics["accuracy"]


def save_npz(path, data):
    np.savez(path, X=data.X, **{name: np.array(column.tolist(), str) for name, column in data.samples.items()})
    return path


def write_images(directory, volumes, suffix=".nii.gz"):
    """Save volumes with alternating labels, and return the path of their table."""
    paths = [f"{index}{suffix}" for index in range(len(volumes))]
    image_class = nibabel.AnalyzeImage if suffix == ".img" else nibabel.Nifti1Image
    for path, volume in zip(paths, volumes):
        image_class(volume, np.diag([2.0, 2, 2, 1])).to_filename(directory / path)
    pd.DataFrame({"path": paths, "label": np.arange(len(paths)) % 2}).to_csv(directory / "samples.csv", index=False)
    return directory / "samples.csv"


def run_program(*arguments, **options):
    return subprocess.run([*TLBENCH, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options)


@contextmanager
def start_process(command, **options):
    """Start a process that is killed, with its descendants, when the block is left."""
    with psutil.Popen([str(argument) for argument in command], text=True, **options) as process:
        try:
            yield process
        finally:
            kill_process_tree(process)


def kill_process_tree(process):
    try:
        tree = [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return
    for member in tree:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@contextmanager
def run_mlflow_server(directory, port, command="server"):
    """Run MLflow's server as a user would, but without its background jobs and its request to GitHub."""
    environment = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"} | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_ENABLE_ASSISTANT_SANDBOX": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    arguments = [sys.executable, "-m", "mlflow", command, "--host", "127.0.0.1", "--port", port, "--workers", 1]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with start_process(arguments, cwd=directory, env=environment, **streams) as server:
        wait_until(lambda: is_listening(port))
        yield server


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout=90, interval=0.02):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(interval)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
