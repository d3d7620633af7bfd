"""Grouping of finished sweeps that may be compared with each other."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Self

import pandas as pd

from tlbench.config import EvaluationSettings
from tlbench.datasets.task import parse_sources_and_target
from tlbench.evaluation.result import EvaluationMetadata
from tlbench.metrics.base import Metric
from tlbench.tracking.ranking import PRIMARY_METRIC, average_scores
from tlbench.tracking.run_reader import RunReader
from tlbench.utils.text_formatting import format_count

DESIGN_FIELDS = ("dataset", "data_fingerprint", "protocol", "group_by", "repeats", "folds", "inner_splits", "seed")
"""Sweeps whose metadata agree on these fields used the same data and the same settings for their folds."""


def get_design(metadata: EvaluationMetadata) -> dict[str, str]:
    """Return the `DESIGN_FIELDS` as text. The names of stored leaderboards contain a digest of this mapping."""
    return {name: str(getattr(metadata, name)) for name in DESIGN_FIELDS}


def format_outdated_variant(variant: str, code_digest: str) -> str:
    """Return the name of a variant whose sweeps ran with other code than its latest sweep."""
    return f"{variant} (earlier code {code_digest[:6]})"


@dataclass
class SweepGroup:
    """Sweeps with the same design and folds.

    Attributes
    ----------
    design : dict
        See `get_design`.
    runs : dict
        (variant, task) → its latest sweep. The most recently used comes first.
    is_superseded : bool
        Whether a more recent group has the same design and other folds.
    has_ambiguous_name : bool
        Whether data with another fingerprint have the same name.
    metric : Metric
        The metric by which the variants are ranked.
    """

    design: dict[str, str]
    runs: dict[tuple[str, str], RunReader] = field(default_factory=dict)
    is_superseded: bool = False
    has_ambiguous_name: bool = False
    metric: Metric = PRIMARY_METRIC

    @property
    def metadata(self) -> EvaluationMetadata:
        """The metadata of the latest sweep, whose `DESIGN_FIELDS` hold for the entire group."""
        return next(iter(self.runs.values())).metadata

    @property
    def data_name(self) -> str:
        """The name of the data, with their fingerprint if the name is ambiguous."""
        if self.has_ambiguous_name:
            return f"{self.metadata.data_name}, data fingerprint {self.metadata.data_fingerprint[:8]}"
        return self.metadata.data_name

    @property
    def title(self) -> str:
        """The data, the protocol, and the settings of the folds that differ from their defaults."""
        metadata = self.metadata
        protocol = f"protocol {metadata.protocol}"
        if metadata.group_by not in ("subject", metadata.protocol):
            protocol += f" by {metadata.group_by}"
        parts = [self.data_name, protocol]
        if metadata.repeats and metadata.repeats != EvaluationSettings.repeats:
            parts.append(format_count(metadata.repeats, "repeat"))
        if metadata.folds == "all":
            parts.append("leave one out")
        elif isinstance(metadata.folds, int) and metadata.folds not in (1, EvaluationSettings.folds):
            parts.append(format_count(metadata.folds, "fold"))
        if metadata.inner_splits != EvaluationSettings.inner_splits:
            parts.append(format_count(metadata.inner_splits, "inner split"))
        if metadata.seed != EvaluationSettings.seed:
            parts.append(f"seed {metadata.seed}")
        if self.is_superseded:
            parts.append("earlier folds")
        return ", ".join(parts)

    @property
    def variants(self) -> list[str]:
        """The distinct variants, the most recently used first."""
        return list(dict.fromkeys(variant for variant, _ in self.runs))

    @property
    def tasks(self) -> list[str]:
        """The distinct tasks, the most recently used first."""
        return list(dict.fromkeys(task for _, task in self.runs))

    @cached_property
    def averaged_tasks(self) -> list[str]:
        """The tasks of the largest complete table of variants × tasks.

        A variant that was tried on a few tasks therefore leaves the ranking unchanged. Tasks within one experiment
        answer another question, and count only if there are no others.
        """
        transfer_keys = [(variant, task) for variant, task in self.runs if parse_sources_and_target(task)[0]]
        tasks_by_variant: dict[str, set[str]] = {}
        for variant, task in transfer_keys or self.runs:
            tasks_by_variant.setdefault(variant, set()).add(task)
        method_by_variant = {variant: run.metadata.method for (variant, _), run in self.runs.items()}

        def measure_table(tasks: frozenset[str]) -> tuple[bool, int, int, int, list[str]]:
            variants = [variant for variant, available in tasks_by_variant.items() if tasks <= available]
            method_count = len({method_by_variant[variant] for variant in variants})
            return method_count > 1, method_count * len(tasks), len(tasks), len(variants), sorted(tasks)

        task_sets = {frozenset(tasks) for tasks in tasks_by_variant.values()}
        candidates = {first & second for first, second in product(task_sets, task_sets)}
        candidates.add(frozenset.intersection(*task_sets))
        candidates.discard(frozenset())
        best_tasks = max(candidates, key=measure_table)
        return [task for task in self.tasks if task in best_tasks]

    @cached_property
    def ranked_variants(self) -> list[str]:
        """The variants that have a sweep for each of the `averaged_tasks`."""
        return [
            variant for variant in self.variants if all((variant, task) in self.runs for task in self.averaged_tasks)
        ]

    def tabulate(self, key: str) -> pd.DataFrame:
        """Return the logged metric `key` as variants × tasks, with NaN where the sweep or the value is missing."""
        values = pd.Series({index: run.metrics.get(key) for index, run in self.runs.items()}, dtype=float)
        return values.unstack().rename_axis("method")

    def average(self, key: str) -> pd.Series:
        """Return each variant's mean of `key` over the `averaged_tasks`, or NaN if it lacks one of them."""
        return average_scores(self.tabulate(key)[self.averaged_tasks])

    def select_tasks(self, tasks: Collection[str]) -> Self:
        """Return the group restricted to `tasks`."""
        return replace(self, runs={(variant, task): run for (variant, task), run in self.runs.items() if task in tasks})


def group_sweeps(runs: Iterable[RunReader]) -> list[SweepGroup]:
    """Partition `runs` into groups. Both `runs` and the result are ordered by last use, the latest first."""
    groups: list[SweepGroup] = []
    for run in runs:
        design = get_design(run.metadata)
        same_design_groups = [group for group in groups if group.design == design]
        group = next((group for group in same_design_groups if _has_same_folds(group, run.metadata)), None)
        if group is None:
            group = SweepGroup(design, is_superseded=bool(same_design_groups))
            groups.append(group)
        key = (run.metadata.variant, run.metadata.task)
        if key not in group.runs or _has_finer_p_value(run.metadata, group.runs[key].metadata):
            group.runs[key] = run
    datasets = {(group.data_name, group.metadata.data_fingerprint) for group in groups}
    name_counts = Counter(name for name, _ in datasets)
    return [
        replace(group, runs=_split_outdated_variants(group.runs), has_ambiguous_name=name_counts[group.data_name] > 1)
        for group in groups
    ]


def _has_same_folds(group: SweepGroup, metadata: EvaluationMetadata) -> bool:
    """Compare fold digests: folds also depend on tlbench's version and on columns outside the data's fingerprint."""
    for (_, task), run in group.runs.items():
        if task == metadata.task:
            return run.metadata.fold_digest == metadata.fold_digest
    return True


def _has_finer_p_value(candidate: EvaluationMetadata, current: EvaluationMetadata) -> bool:
    """Return whether `candidate` has the same scores as `current`, and more permutations."""
    return candidate.code_digest == current.code_digest and candidate.permutations > current.permutations


def _split_outdated_variants(runs: Mapping[tuple[str, str], RunReader]) -> dict[tuple[str, str], RunReader]:
    """Give a separate variant name to the sweeps whose code differs from that of the variant's latest sweep."""
    latest_digests: dict[str, str] = {}
    renamed_runs = {}
    for (variant, task), run in runs.items():
        code_digest = run.metadata.code_digest
        is_current = latest_digests.setdefault(variant, code_digest) == code_digest
        name = variant if is_current else format_outdated_variant(variant, code_digest)
        renamed_runs[name, task] = run
    return renamed_runs
