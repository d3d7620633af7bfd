"""Write an evaluation, or a summary of several, as an MLflow run."""

import json
import platform
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tlbench import __version__
from tlbench.evaluation.result import EvaluationMetadata, EvaluationResult
from tlbench.exceptions import StorageError
from tlbench.tracking import run_description, run_layout, ui_format
from tlbench.tracking.client import ExperimentClient, Run
from tlbench.tracking.run_reader import RunReader
from tlbench.utils.files import to_csv

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "cvxopt", "optuna", "distributed", "mlflow")


@cache
def _get_version_tags() -> dict[str, str]:
    versions = {"tlbench": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    return {run_layout.VERSION_TAG_PREFIX + name: value for name, value in versions.items()}


class RunWriter:
    """One run in the course of being written. Every method is safe to repeat."""

    def __init__(self, client: ExperimentClient, run: Run) -> None:
        self._client = client
        self._run = run
        self.run_id: str = run.info.run_id

    @classmethod
    def find(cls, client: ExperimentClient, identity: str) -> Self | None:
        """Open the newest run with this identity, if there is one."""
        return next((cls(client, run) for run in client.find_runs(identity=identity)), None)

    @classmethod
    def create(cls, client: ExperimentClient, name: str, tags: Mapping[str, str]) -> Self:
        """Create a run. `tags` have no prefix."""
        return cls(client, client.create_run(name[: run_layout.MAX_NAME_LENGTH], tags))

    @classmethod
    def create_for(cls, client: ExperimentClient, metadata: EvaluationMetadata) -> Self:
        """Create the run of an evaluation."""
        return cls.create(client, run_description.format_run_name(metadata), run_layout.encode_tags(metadata))

    @property
    def was_finished(self) -> bool:
        """Whether the run had finished when it was opened."""
        return self._run.info.status == "FINISHED"

    def open_reader(self) -> RunReader:
        """Fetch the run's present state."""
        return RunReader(self._client, self._client.get_run(self.run_id))

    def start(self, metadata: EvaluationMetadata, config: Mapping[str, Any]) -> None:
        """Log what is about to be evaluated, and show the run as running."""
        self._client.log(self._run, run_layout.encode_params(metadata), tags=_get_version_tags())
        self._client.log_dataset(self._run, metadata.data_name, metadata.data_fingerprint)
        self._client.log_files(self._run, {run_layout.CONFIG_ARTIFACT: json.dumps(config, indent=2, default=str)})
        if self._run.info.status != "RUNNING":
            self._client.set_status(self._run, "RUNNING")

    def write_result(self, result: EvaluationResult, files: Mapping[str, str | Path] = {}) -> None:
        """Log a result with its description, and finish the run."""
        tags = {}
        if "folds" in result.tables:
            tags = self._describe_sweep(result) | {run_layout.FIGURES_TAG: "pending"}
        elif "scores" in result.tables:
            tags[ui_format.NOTE_TAG] = run_description.describe_scan(result)
        self.finish(metrics=result.metrics, tables=result.tables, files=files, tags=tags)

    def write_figures(self) -> None:
        """Draw a finished sweep's figures, and link them from its description."""
        from tlbench.tracking.run_figures import render_sweep_figures

        result = RunReader(self._client, self._run).read_result()
        figures = render_sweep_figures(self._run.info.run_name, result)
        self._client.log_files(self._run, figures)
        tags = {run_layout.FIGURES_TAG: "drawn"}
        stored_description = self._run.data.tags.get(ui_format.NOTE_TAG, "")
        table_link = self._format_artifact_links(["folds.csv"])
        if table_link in stored_description:
            all_links = self._format_artifact_links([*figures, "folds.csv"])
            tags[ui_format.NOTE_TAG] = stored_description.replace(table_link, all_links)
        self._client.log(self._run, tags=tags)

    def _describe_sweep(self, result: EvaluationResult) -> dict[str, str]:
        modal_parameters = run_description.format_modal_parameters(result.tables["folds"], result.tables["trials"])
        links = self._format_artifact_links(["folds.csv"])
        return {
            run_layout.MODAL_PARAMETERS_TAG: modal_parameters,
            "accuracy with interval": run_description.format_score_with_interval(result.metrics),
            ui_format.NOTE_TAG: run_description.describe_sweep(result, modal_parameters, links),
        }

    def _format_artifact_links(self, names: Sequence[str]) -> str:
        urls = {name: ui_format.format_run_url(self._client.id, self.run_id, name) for name in names}
        return run_description.format_artifact_links(urls)

    def finish(
        self,
        *,
        params: Mapping[str, str] = {},
        metrics: Mapping[str, float] = {},
        tables: Mapping[str, pd.DataFrame] = {},
        files: Mapping[str, str | Path] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """Log contents, and mark the run as finished only once all of them are stored."""
        files = dict(files)
        tags = {**tags, run_layout.USED_AT_TAG: str(time.time())}
        for name, table in tables.items():
            text = to_csv(table)
            files[f"{name}.csv"] = text
            tags[run_layout.CHECKSUM_TAG_PREFIX + name] = run_layout.compute_checksum(text.encode())
        if self._run.data.tags.get(run_layout.ERROR_TAG):
            tags[run_layout.ERROR_TAG] = ""
        self._client.log_files(self._run, files)
        self._client.log(self._run, params, metrics, tags)
        self._client.set_status(self._run, "FINISHED")

    def mark_reused(self, metadata: EvaluationMetadata) -> None:
        """Record the use and today's descriptions, so that comparisons show what the latest command returned."""
        tags = {**run_layout.encode_descriptions(metadata), run_layout.USED_AT_TAG: str(time.time())}
        self._client.log(self._run, tags=tags)

    def attach_file(self, path: Path) -> None:
        """Log a file whose name the user chose, apart from the run's own artifacts."""
        self._client.log_files(self._run, {f"files/{path.name}": path})

    def abort(self, status: str, message: str) -> None:
        """End the run as KILLED or FAILED."""
        self._client.log(self._run, tags={run_layout.ERROR_TAG: message[: run_layout.MAX_TAG_LENGTH]})
        self._client.set_status(self._run, status)


def write_pending_figures(client: ExperimentClient) -> None:
    """Draw the figures of the sweeps that have none. Sweeps leave this to the UI, as it takes up to a second."""
    for run in client.find_runs(figures="pending"):
        if run.info.status == "FINISHED":
            with suppress(StorageError):  # A damaged or read-only run must not keep the others from the UI.
                RunWriter(client, run).write_figures()
