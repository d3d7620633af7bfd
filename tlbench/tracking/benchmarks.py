"""Benchmarks in MLflow. A benchmark is a run that lists its tasks and folds; its results are ordinary sweeps."""

import io
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import pandas as pd

from tlbench.evaluation.result import EvaluationMetadata
from tlbench.metrics.base import Metric
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.ranking import PRIMARY_METRIC, ScoreKeys, average_scores, rank_methods
from tlbench.tracking.run_layout import MAX_TAG_LENGTH, USED_AT_TAG
from tlbench.tracking.run_reader import RunReader
from tlbench.tracking.run_writer import RunWriter
from tlbench.tracking.sweep_groups import format_outdated_variant, get_design
from tlbench.utils.files import from_csv
from tlbench.utils.hashing import compute_digest

BENCHMARK_KIND = "benchmark"
_TASKS_TABLE = "tasks"
_TASKS_COLUMNS = ("task", "data_fingerprint", "folds_digest")
_TITLE_TAG = "tlbench.title"
_COMMAND_TAG = "tlbench.command"


class BenchmarkTask(NamedTuple):
    """One task of a benchmark. Sweeps that have equal values here used the same data and the same folds."""

    task: str
    data_fingerprint: str
    design_digest: str

    @classmethod
    def from_metadata(cls, metadata: EvaluationMetadata) -> Self:
        """Return the benchmark task that a sweep evaluates."""
        design_digest = compute_digest([*get_design(metadata).values(), metadata.fold_digest])
        return cls(metadata.task, metadata.data_fingerprint, design_digest)


@dataclass(frozen=True)
class Benchmark:
    """A named set of tasks with fixed folds."""

    title: str
    tasks: tuple[BenchmarkTask, ...]
    command: str
    """The command line that runs it, without the methods."""
    used_at: float

    @property
    def identity(self) -> str:
        """A digest of the tasks, independent of their order."""
        return compute_digest(sorted(self.tasks))

    @property
    def fingerprints(self) -> frozenset[str]:
        """The fingerprints of its datasets."""
        return frozenset(task.data_fingerprint for task in self.tasks)


def record_benchmark(client: ExperimentClient, title: str, tasks: Iterable[BenchmarkTask], command: str) -> Benchmark:
    """Store a benchmark, or update the stored one that has the same tasks."""
    benchmark = Benchmark(title, tuple(tasks), command, time.time())
    writer = RunWriter.find(client, benchmark.identity)
    writer = writer or RunWriter.create(client, title, {"kind": BENCHMARK_KIND, "identity": benchmark.identity})
    writer.finish(
        tables={_TASKS_TABLE: pd.DataFrame(benchmark.tasks, columns=_TASKS_COLUMNS)},
        tags={_TITLE_TAG: title[:MAX_TAG_LENGTH], _COMMAND_TAG: command[:MAX_TAG_LENGTH]},
    )
    return benchmark


def load_benchmarks(client: ExperimentClient) -> list[Benchmark]:
    """Return the stored benchmarks, the most recently used first."""
    benchmarks = []
    for run in client.find_runs(kind=BENCHMARK_KIND):
        if run.info.status != "FINISHED":
            continue
        table = from_csv(io.BytesIO(client.read_artifact(run, f"{_TASKS_TABLE}.csv")), _TASKS_COLUMNS)
        tasks = tuple(BenchmarkTask(*row) for row in table.itertuples(index=False))
        tags = run.data.tags
        benchmarks.append(Benchmark(tags[_TITLE_TAG], tasks, tags[_COMMAND_TAG], float(tags[USED_AT_TAG])))
    return sorted(benchmarks, key=lambda benchmark: -benchmark.used_at)


@dataclass(frozen=True)
class BenchmarkSweeps:
    """The sweeps that count towards a benchmark.

    Attributes
    ----------
    benchmark : Benchmark
    complete_runs : dict
        Variant → its sweeps, in the order of `benchmark.tasks`.
    incomplete_task_counts : dict
        Variant → the number of tasks that its latest code has run, if that is not all.
    metric : Metric
        The metric by which the variants are ranked.
    """

    benchmark: Benchmark
    complete_runs: dict[str, list[RunReader]]
    incomplete_task_counts: dict[str, int]
    metric: Metric = PRIMARY_METRIC

    @classmethod
    def from_runs(cls, runs: Iterable[RunReader], benchmark: Benchmark) -> Self:
        """Select, for each variant, the sweeps of the latest version of its code that has run every task."""
        required_tasks = set(benchmark.tasks)
        runs_by_variant: dict[str, dict[str, dict[BenchmarkTask, RunReader]]] = {}
        for run in sorted(runs, key=lambda run: -run.used_at):
            task = BenchmarkTask.from_metadata(run.metadata)
            if task in required_tasks:
                runs_by_code = runs_by_variant.setdefault(run.metadata.variant, {})
                runs_by_code.setdefault(run.metadata.code_digest, {}).setdefault(task, run)

        complete_runs = {}
        incomplete_task_counts: dict[str, int] = {}
        for variant, runs_by_code in runs_by_variant.items():
            name = variant
            for code_digest, runs_by_task in runs_by_code.items():  # The latest code comes first.
                if variant in incomplete_task_counts:
                    name = format_outdated_variant(variant, code_digest)
                if runs_by_task.keys() == required_tasks:
                    complete_runs[name] = [runs_by_task[task] for task in benchmark.tasks]
                    break
                incomplete_task_counts.setdefault(variant, len(runs_by_task))
        return cls(benchmark, complete_runs, incomplete_task_counts)

    @property
    def runs(self) -> list[RunReader]:
        """The sweeps of all complete variants."""
        return [run for runs in self.complete_runs.values() for run in runs]

    @cached_property
    def datasets(self) -> list[str]:
        """The name of each task's dataset."""
        return [run.metadata.data_name for run in next(iter(self.complete_runs.values()), ())]

    @property
    def simulated(self) -> bool:
        """Whether any dataset is simulated."""
        return any(run.metadata.simulated for run in self.runs)

    def tabulate(self, key: str) -> pd.DataFrame:
        """Return the logged metric `key` as datasets × variants: the mean over tasks, or NaN if a sweep lacks it."""
        values = {variant: [run.metrics.get(key) for run in runs] for variant, runs in self.complete_runs.items()}
        by_dataset = pd.DataFrame(values, index=self.datasets, dtype=float).groupby(level=0, sort=False)
        is_complete = by_dataset.count().eq(by_dataset.size(), axis=0)
        return by_dataset.mean().where(is_complete).round(14).rename_axis(index="dataset", columns="method")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each variant's mean score, inductive score and rank over the datasets, the best first."""
        keys = ScoreKeys.from_metric(self.metric)
        ranking = rank_methods(self.tabulate(keys.score).T.sort_index(), self.metric)
        columns = {
            keys.score: ranking["score"],
            keys.inductive: average_scores(self.tabulate(keys.inductive).T),
            "mean_rank": ranking["mean_rank"].round(14),
        }
        return pd.DataFrame(columns, index=ranking.index)
