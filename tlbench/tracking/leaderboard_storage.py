"""How a leaderboard is stored: as an MLflow experiment with one derived run for each row."""

from collections.abc import Sequence
from contextlib import suppress

from tlbench.exceptions import StorageError
from tlbench.tracking import ui_format
from tlbench.tracking.client import Experiment, ExperimentClient, Run
from tlbench.tracking.leaderboard_table import Leaderboard, LeaderboardRow
from tlbench.tracking.run_layout import MAX_NAME_LENGTH, USED_AT_TAG
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.sweep_groups import get_design
from tlbench.utils.files import to_csv
from tlbench.utils.hashing import compute_digest

FINGERPRINT_TAG = "tlbench.data_fingerprint"
SOURCE_EXPERIMENT_TAG = "tlbench.leaderboard_of"
_SWEEPS_DIGEST_TAG = "tlbench.sweeps"
_ROW_KIND = "leaderboard"
_OBSOLETE_TIMESTAMP = "0"  # The `used_at` of a row that tlbench deleted, as opposed to a user.
_MLFLOW_TAG_LIMIT = 8000


def list_leaderboards(client: ExperimentClient, *, include_deleted: bool = False) -> list[Experiment]:
    """Return the leaderboards that are derived from the sweeps of `client`'s experiment."""
    search_filter = f"tags.`{SOURCE_EXPERIMENT_TAG}` = '{client.id}'"
    return client.search_experiments(search_filter, include_deleted=include_deleted)


def write_leaderboard(client: ExperimentClient, name: str, leaderboard: Leaderboard, fingerprint: str) -> str:
    """Create or update the experiment `name`, and return its id."""
    leaderboard_client = client.open_experiment(name, {SOURCE_EXPERIMENT_TAG: client.id, FINGERPRINT_TAG: fingerprint})
    row_names = {row.name for row in leaderboard.rows}
    stored_runs: dict[str, Run] = {}
    for run in leaderboard_client.find_runs(kind=_ROW_KIND):
        row_name = run.data.tags["tlbench.row"]
        if row_name in row_names and row_name not in stored_runs:
            stored_runs[row_name] = run
        else:
            _delete_obsolete_row(leaderboard_client, run)
    for row in leaderboard.rows:
        _write_row(leaderboard_client, row, stored_runs.get(row.name))
    note = f"Leaderboard ([show its columns]({ui_format.format_view_url(leaderboard_client.id)})): {leaderboard.note}"
    leaderboard_client.set_experiment_tags({ui_format.VIEW_TAG: leaderboard.view, ui_format.NOTE_TAG: note})
    return leaderboard_client.id


def delete_leaderboard(client: ExperimentClient, experiment: Experiment) -> None:
    """Delete a leaderboard's rows, and its experiment unless a user has logged other runs there."""
    runs = client.search_runs("", [experiment.experiment_id])
    rows = [run for run in runs if run.data.tags.get("tlbench.kind") == _ROW_KIND]
    for row in rows:
        _delete_obsolete_row(client, row)
    if len(rows) == len(runs):
        client.delete_experiment(experiment.experiment_id)


def exclude_deleted_variants(client: ExperimentClient, sweeps: Sequence[RunReader]) -> list[RunReader]:
    """Drop the sweeps whose leaderboard row a user has deleted, unless they were used again since."""
    experiment_ids = [experiment.experiment_id for experiment in list_leaderboards(client, include_deleted=True)]
    deleted_rows = client.search_runs(f"tags.`{USED_AT_TAG}` != '{_OBSOLETE_TIMESTAMP}'", experiment_ids, deleted=True)
    cutoff_times: dict[str, float] = {}
    for row in deleted_rows:
        used_at = float(row.data.tags[USED_AT_TAG])
        for key in row.data.tags.get("tlbench.variant", "").split():  # A benchmark's row has a key for each dataset.
            cutoff_times[key] = max(cutoff_times.get(key, 0), used_at)
    return [sweep for sweep in sweeps if sweep.used_at > cutoff_times.get(_compute_variant_key(sweep), 0)]


def _compute_variant_key(sweep: RunReader) -> str:
    return compute_digest([list(get_design(sweep.metadata).values()), sweep.metadata.variant])


def _write_row(client: ExperimentClient, row: LeaderboardRow, run: Run | None) -> None:
    """Update `run`, so that the row's URL is stable. If it has a metric too many, replace it: MLflow deletes none."""
    if run and not run.data.metrics.keys() <= row.metrics.keys():
        _delete_obsolete_row(client, run)
        run = None
    if not run:
        run = _create_row(client, row)
    sweeps_digest = compute_digest([sweep.run_id for sweep in row.sweeps])
    if run.data.tags.get(_SWEEPS_DIGEST_TAG) != sweeps_digest:
        with suppress(StorageError):  # The commands that need a damaged table report it.
            client.log_files(run, {"folds.csv": to_csv(row.read_folds())})
    used_at = max(sweep.used_at for sweep in row.sweeps)
    tags = {**row.tags, _SWEEPS_DIGEST_TAG: sweeps_digest, USED_AT_TAG: str(used_at)}
    if run.data.metrics != row.metrics or not tags.items() <= run.data.tags.items():
        client.log(run, row.params, row.metrics, tags)
    if run.info.status != "FINISHED":
        client.set_status(run, "FINISHED")


def _create_row(client: ExperimentClient, row: LeaderboardRow) -> Run:
    variant_keys = " ".join(dict.fromkeys(_compute_variant_key(sweep) for sweep in row.sweeps))
    tags = {"kind": _ROW_KIND, "row": row.name, "variant": variant_keys[:_MLFLOW_TAG_LIMIT]}
    run = client.create_run(row.name[:MAX_NAME_LENGTH], tags)
    client.log_dataset(run, row.data_name, row.sweeps[0].metadata.data_fingerprint)
    return run


def _delete_obsolete_row(client: ExperimentClient, run: Run) -> None:
    client.log(run, tags={USED_AT_TAG: _OBSOLETE_TIMESTAMP})
    client.delete_run(run)
