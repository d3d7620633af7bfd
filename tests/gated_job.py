"""A sweep in a subprocess, which a test can block at any fold."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.gated_plugin import GatedMethod
from tests.helpers import TLBENCH, evaluate_sweep, make_data, save_npz, start_process, wait_until
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.run_reader import RunReader

FOLD_COUNT = 20


class GatedJob:
    def __init__(self, working_directory, monkeypatch):
        self.working_directory = working_directory
        self.gate_directory = working_directory / "gate"
        self.gate_directory.mkdir()
        monkeypatch.setenv("GATE", str(self.gate_directory))
        data = make_data(subjects=30, effect=0.2)
        save_npz(working_directory / "toy.npz", data)
        self.allow_fits()
        self.expected_result = evaluate_sweep(data, GatedMethod(), repeats=4)
        for marker in self.gate_directory.glob("fit-*"):
            marker.unlink()
        plugin = Path(__file__).with_name("gated_plugin.py")
        self.arguments = ["sweep", "--plugin", plugin, "--dataset", "toy.npz", "--task", "A->B"]
        self.arguments += ["--repeats", 4, "--json"]

    def allow_fits(self, fit_count=10**6):
        (self.gate_directory / "limit").write_text(str(fit_count))

    @property
    def fit_count(self):
        return len(list(self.gate_directory.glob("fit-*")))

    @property
    def stored_fold_count(self):
        return sum(path.read_text().count("\n") for path in self.working_directory.glob("mlruns/unfinished/*.jsonl"))

    @contextmanager
    def start_driver(self, *options, method="gated", **environment):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*TLBENCH, *self.arguments, "--method", method, *options]
        with start_process(command, cwd=self.working_directory, env=os.environ | environment, **pipes) as process:
            yield process

    def wait_for_stored_folds(self, process, stored_count):
        wait_until(lambda: self.stored_fold_count >= stored_count or process.poll() is not None)
        assert process.poll() is None, process.stderr.read()

    def run_to_completion(self, process):
        """Open the gate, wait for `process` to exit, and return its only result."""
        self.allow_fits()
        stdout, stderr = process.communicate(timeout=150)
        assert process.returncode == 0, stderr
        return json.loads(stdout)[0]

    def assert_matches_uninterrupted_run(self):
        """Assert one finished run, with each fold once and the results of an uninterrupted job."""
        client = ExperimentClient(create=False)
        (run,) = (run for run in client.find_runs(kind="sweep") if run.data.params["method"] == "gated")
        assert run.info.status == "FINISHED"
        assert run.data.metrics["accuracy"] == self.expected_result.metrics["accuracy"]
        stored = RunReader(client, run).read_table("predictions")
        expected = self.expected_result.tables["predictions"]
        assert stored[["repeat", "row"]].equals(expected[["repeat", "row"]])
        assert abs(stored["decision"] - expected["decision"]).max() < 1e-12
        assert not self.stored_fold_count
