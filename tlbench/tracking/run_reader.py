"""Read an evaluation back from its MLflow run."""

import io
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import pandas as pd

from tlbench import __version__
from tlbench.evaluation.result import SWEEP, EvaluationMetadata, EvaluationResult
from tlbench.exceptions import StorageError
from tlbench.tracking import run_layout, ui_format
from tlbench.tracking.client import ExperimentClient, Run
from tlbench.tracking.migration import migrate_version_1_metadata, parse_version_1_options
from tlbench.utils.files import from_csv

_TEXT_COLUMNS = ("subject", "unit", "label", "predicted", "predicted_alone", "predicted_by_confounds", "parameter")


class RunReader:
    """A stored evaluation. Its tables are read on demand.

    Attributes
    ----------
    run_id : str
    params : dict
        MLflow's parameters, as text. `metadata` has them parsed.
    metrics : dict
    version : str
        Of the tlbench that wrote it.
    used_at : float
        When a command last computed or reused it, in seconds since the epoch.
    modal_parameters : str
        The parameter values that most folds selected, such as `C=1 (31 of 50 folds)`.
    """

    def __init__(self, client: ExperimentClient, run: Run) -> None:
        self._client = client
        self._run = run
        self._tags: dict[str, str] = run.data.tags
        self.run_id: str = run.info.run_id
        self.params: dict[str, str] = run.data.params
        # Release 0.1.0 logged each fold as a step of a metric, whose last value summarises nothing.
        self.metrics: dict[str, float] = {
            name: value for name, value in run.data.metrics.items() if not name.startswith("fold_")
        }
        self.version = self._tags.get(f"{run_layout.VERSION_TAG_PREFIX}tlbench", __version__)
        self.used_at = float(self._tags.get(run_layout.USED_AT_TAG) or run.info.start_time / 1000)
        self.modal_parameters = self._tags.get(run_layout.MODAL_PARAMETERS_TAG, "")

    @classmethod
    def list_finished(
        cls, client: ExperimentClient, kind: str = SWEEP, params: Mapping[str, str] = {}, **tags: str
    ) -> list[Self]:
        """List the finished runs with these parameters and tags, the most recently used first."""
        runs = [
            cls(client, run) for run in client.find_runs(params, kind=kind, **tags) if run.info.status == "FINISHED"
        ]
        return sorted(runs, key=lambda run: -run.used_at)

    @cached_property
    def metadata(self) -> EvaluationMetadata:
        """What was evaluated, and how."""
        metadata = run_layout.decode_metadata(self.params, self._tags)
        options = parse_version_1_options(self._tags)
        return metadata if options is None else migrate_version_1_metadata(metadata, options)

    @cached_property
    def options(self) -> dict[str, Any]:
        """The options that repeat this run, apart from its method and task, by their Python names."""
        options = parse_version_1_options(self._tags)
        if options is None:
            options = json.loads(self._client.read_artifact(self._run, run_layout.CONFIG_ARTIFACT))
        return {name: value for name, value in options.items() if name not in ("method", "task")}

    @property
    def table_names(self) -> list[str]:
        """The names of the stored tables."""
        prefix = run_layout.CHECKSUM_TAG_PREFIX
        if names := [tag.removeprefix(prefix) for tag in self._tags if tag.startswith(prefix)]:
            return names
        # Release 0.1.0 stored no checksums.
        return ["folds", "trials", "predictions", *(["permutations"] if self.metadata.permutations else [])]

    def has_table(self, name: str) -> bool:
        """Return whether the run has a table of this name."""
        return name in self.table_names

    def get_link(self, artifact: str = "") -> str:
        """Return the relative address of the run's page in MLflow's UI, or of an artifact's."""
        return ui_format.format_run_url(self._client.id, self.run_id, artifact)

    def read_table(self, name: str) -> pd.DataFrame:
        """Read a table, and raise StorageError if it is damaged."""
        content = self._client.read_artifact(self._run, f"{name}.csv")
        checksum = self._tags.get(run_layout.CHECKSUM_TAG_PREFIX + name)
        is_intact = run_layout.compute_checksum(content) == checksum if checksum else content.endswith(b"\n")
        if is_intact:
            table = from_csv(io.BytesIO(content), _TEXT_COLUMNS)
            if checksum or self._has_expected_length(name, table):
                return table
        raise StorageError(
            f"{name}.csv of {self._run.info.run_name} (run {self.run_id}) was cut short or changed. "
            "Run that sweep again, or delete the run."
        )

    def _has_expected_length(self, name: str, table: pd.DataFrame) -> bool:
        if name == "predictions":
            return len(table) == self.read_table("folds")["n_test"].sum()
        return name != "permutations" or len(table) == self.metadata.permutations

    def read_result(self) -> EvaluationResult:
        """Read the whole result, and raise StorageError if a table is damaged."""
        return EvaluationResult(self.metadata, self.metrics, {name: self.read_table(name) for name in self.table_names})
