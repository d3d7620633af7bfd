"""Synchronisation of the leaderboards in MLflow with the finished sweeps.

The UI loads 100 runs at a time and averages only those, so the averages are computed here and stored as one derived
run for each variant. Each leaderboard is a separate experiment, so that no view can mix two.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from tlbench.evaluation.result import SWEEP
from tlbench.exceptions import StorageError
from tlbench.tracking import ui_format
from tlbench.tracking.benchmark_table import build_benchmark_leaderboard
from tlbench.tracking.benchmarks import BENCHMARK_KIND, Benchmark, BenchmarkSweeps, load_benchmarks
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard_storage import (
    FINGERPRINT_TAG,
    SOURCE_EXPERIMENT_TAG,
    delete_leaderboard,
    exclude_deleted_variants,
    list_leaderboards,
    write_leaderboard,
)
from tlbench.tracking.leaderboard_table import build_group_leaderboard
from tlbench.tracking.ranking import PRIMARY_METRIC
from tlbench.tracking.run_layout import MODAL_PARAMETERS_TAG
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.sweep_groups import group_sweeps
from tlbench.utils.hashing import compute_digest

logger = logging.getLogger(__name__)

_SWEEP_FILTER = f"tags.`tlbench.kind` = '{SWEEP}'"
_INDEX_PREFIX = "Leaderboards: "
_MAX_INDEX_LINKS = 10
_VERSION_0_1_NAME = re.compile(r", seed \d+.* \[[0-9a-f]{6}\]$")


class ExperimentLink(NamedTuple):
    """An experiment to open in the UI."""

    title: str
    experiment_id: str


def load_active_sweeps(client: ExperimentClient, **params: str) -> tuple[list[RunReader], int]:
    """Return the finished sweeps with these `params`, and the number excluded because a user deleted their row.

    An excluded sweep returns when its leaderboard row is restored, or when a command requests the sweep again.
    """
    finished_sweeps = RunReader.list_finished(client, params=params)
    active_sweeps = exclude_deleted_variants(client, finished_sweeps)
    return active_sweeps, len(finished_sweeps) - len(active_sweeps)


def refresh_leaderboards(client: ExperimentClient, fingerprints: Collection[str] | None = None) -> list[ExperimentLink]:
    """Update the leaderboards from the sweeps.

    Parameters
    ----------
    client : ExperimentClient
    fingerprints : collection of str, optional
        Refresh only these datasets, those that have a deleted sweep, and the benchmarks that include any of them.

    Returns
    -------
    list of Link
        The leaderboards, the most recently used first, followed by the experiment that holds the sweeps.
    """
    with client.acquire_lock("leaderboards"):
        if fingerprints is not None:
            fingerprints = {*fingerprints, *_find_fingerprints_of_deleted_sweeps(client)}
        refreshed_names = _write_leaderboards(client, fingerprints)
        _delete_version_0_1_leaderboards(client)
        experiment_ids = {experiment.name: experiment.experiment_id for experiment in list_leaderboards(client)}
        links = []
        for name in dict.fromkeys([*refreshed_names, *experiment_ids]):
            if name in experiment_ids:
                links.append(ExperimentLink(name.rpartition(" [")[0], experiment_ids[name]))
        sweeps_link = ExperimentLink("every sweep", client.id)
        _write_index(client, [*links[:_MAX_INDEX_LINKS], sweeps_link])
    return [*links, sweeps_link]


def try_refresh_leaderboards(client: ExperimentClient, fingerprints: Collection[str] | None = None) -> None:
    """Refresh the leaderboards, and ignore storage errors: they hold nothing that the sweeps do not."""
    try:
        refresh_leaderboards(client, fingerprints)
    except StorageError as error:
        logger.debug("The leaderboards were not updated. %s", error)


def refresh_all_experiments(client: ExperimentClient) -> None:
    """Refresh the leaderboards of every experiment in `client`'s backend that has had any."""
    # Only the view of an experiment of sweeps filters on the kind of run.
    for experiment in client.search_experiments(f"tags.`{ui_format.VIEW_TAG}` LIKE '%tlbench.kind%'"):
        try_refresh_leaderboards(ExperimentClient(experiment.name, create=False, location=client.location))


def _find_fingerprints_of_deleted_sweeps(client: ExperimentClient) -> set[str]:
    runs = client.search_runs(f"{_SWEEP_FILTER} and attributes.status = 'FINISHED'", [client.id], deleted=True)
    return {RunReader(client, run).metadata.data_fingerprint for run in runs}


def _write_leaderboards(client: ExperimentClient, changed_fingerprints: Collection[str] | None) -> list[str]:
    """Write the affected leaderboards and delete obsolete ones. Return the written names, the latest first."""
    benchmarks = load_benchmarks(client)
    fingerprints = None
    if changed_fingerprints is not None:
        fingerprints = _include_benchmark_datasets(changed_fingerprints, benchmarks)
    sweeps = _load_sweeps(client, fingerprints)

    used_at_by_name: dict[str, float] = {}
    leaderboard_ids: dict[str, str] = {}
    design_counts: Counter[str] = Counter()
    for group in group_sweeps(sweeps):
        # A leaderboard's name must not depend on which other datasets exist.
        leaderboard = build_group_leaderboard(replace(group, has_ambiguous_name=False))
        design_digest = compute_digest(group.design)
        # Stored names have False in place of the index 0.
        name = _format_name(leaderboard.title, [client.id, group.design, design_counts[design_digest] or False])
        design_counts[design_digest] += 1
        experiment_id = write_leaderboard(client, name, leaderboard, group.metadata.data_fingerprint)
        leaderboard_ids |= {sweep.run_id: experiment_id for sweep in group.runs.values()}
        used_at_by_name[name] = max(sweep.used_at for sweep in group.runs.values())

    skipped_names = set()
    for benchmark in benchmarks:
        name = _format_name(benchmark.title, [client.id, benchmark.identity])
        if fingerprints is not None and not benchmark.fingerprints <= fingerprints:
            skipped_names.add(name)
            continue
        benchmark_sweeps = BenchmarkSweeps.from_runs(sweeps, benchmark)
        if benchmark_sweeps.complete_runs:
            leaderboard = build_benchmark_leaderboard(benchmark_sweeps, leaderboard_ids)
            write_leaderboard(client, name, leaderboard, BENCHMARK_KIND)
            used_at_by_name[name] = benchmark.used_at

    for experiment in list_leaderboards(client):
        is_in_scope = fingerprints is None or experiment.tags[FINGERPRINT_TAG] in (*fingerprints, BENCHMARK_KIND)
        if is_in_scope and experiment.name not in used_at_by_name and experiment.name not in skipped_names:
            delete_leaderboard(client, experiment)
    return sorted(used_at_by_name, key=lambda name: -used_at_by_name[name])


def _include_benchmark_datasets(fingerprints: Collection[str], benchmarks: Sequence[Benchmark]) -> set[str]:
    """Extend `fingerprints` by all datasets of the benchmarks that include one of them."""
    extended_fingerprints = set(fingerprints)
    for benchmark in benchmarks:
        if not benchmark.fingerprints.isdisjoint(fingerprints):
            extended_fingerprints |= benchmark.fingerprints
    return extended_fingerprints


def _load_sweeps(client: ExperimentClient, fingerprints: set[str] | None) -> list[RunReader]:
    if fingerprints is not None and len(fingerprints) == 1:  # MLflow's search has no OR, so it can select only one.
        (fingerprint,) = fingerprints
        sweeps, _ = load_active_sweeps(client, data_fingerprint=fingerprint)
        return sweeps
    sweeps, _ = load_active_sweeps(client)
    return [sweep for sweep in sweeps if fingerprints is None or sweep.metadata.data_fingerprint in fingerprints]


def _format_name(title: str, identity: list[object]) -> str:
    return f"{title[:400]} [{compute_digest(identity)[:6]}]"


def _delete_version_0_1_leaderboards(client: ExperimentClient) -> None:
    """Delete the leaderboards of release 0.1.0, which would be stale duplicates. They have no tag of their source."""
    for experiment in client.search_experiments(ui_format.VIEW_FILTER):
        if _VERSION_0_1_NAME.search(experiment.name) and SOURCE_EXPERIMENT_TAG not in experiment.tags:
            delete_leaderboard(client, experiment)


def _write_index(client: ExperimentClient, links: Sequence[ExperimentLink]) -> None:
    """Save the view of the sweeps' experiment, and list `links` in its description unless a user wrote that."""
    parameters_column = f"tags.{MODAL_PARAMETERS_TAG}"
    columns = [
        f"tags.{PRIMARY_METRIC.name} with interval",
        "metrics.chance",
        "params.protocol",
        parameters_column,
        "attributes.Dataset",
        f"metrics.{PRIMARY_METRIC.name}",
    ]
    view = ui_format.build_view(
        columns,
        PRIMARY_METRIC,
        name_length=45,
        search_filter=_SWEEP_FILTER,
        column_lengths={parameters_column: 40, "attributes.Dataset": 25},
    )
    tags = {ui_format.VIEW_TAG: view}
    if client.experiment.tags.get(ui_format.NOTE_TAG, _INDEX_PREFIX).startswith(_INDEX_PREFIX):
        tags[ui_format.NOTE_TAG] = _INDEX_PREFIX + " · ".join(
            ui_format.format_markdown_link(link.title[:100], ui_format.format_view_url(link.experiment_id))
            for link in links
        )
    client.set_experiment_tags(tags)
