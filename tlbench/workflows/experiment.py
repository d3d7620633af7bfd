"""The one path from a config to results, which every workflow follows: resolve, load, plan, run and log."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from tlbench.config import EvaluationSettings, ExperimentConfig
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import LoadOptions, Source
from tlbench.evaluation.nested import Tuner
from tlbench.evaluation.planning import MethodRequest, build_tuners, plan_sweeps
from tlbench.evaluation.result import SWEEP
from tlbench.evaluation.sweep_spec import SweepSpec
from tlbench.exceptions import InputError, TlbenchError
from tlbench.execution.backends import open_executor
from tlbench.methods.base import Method
from tlbench.methods.builtin import PAPER, PAPER_METHODS
from tlbench.methods.pipeline import Pipeline
from tlbench.plugins.loading import apply_read_options, load_sources
from tlbench.plugins.registry import Registry
from tlbench.utils.progress import show_progress
from tlbench.workflows.sweep_result import SweepResult, SweepsFailed

if TYPE_CHECKING:
    from tlbench.tracking.client import ExperimentClient
    from tlbench.workflows.tracked_sweep import FinishedRun

log = logging.getLogger(__name__)

MethodLike: TypeAlias = str | Method | Pipeline
Methods: TypeAlias = MethodLike | Sequence[MethodLike]
DatasetLike: TypeAlias = Dataset | Source | Sequence[Source]
Tasks: TypeAlias = str | Sequence[str] | None


def resolve_methods(methods: Methods, registry: Registry) -> list[MethodRequest]:
    """Look up each method, expand `paper`, and drop repetitions."""
    requests: dict[str, MethodRequest] = {}
    for method in [methods] if isinstance(methods, MethodLike) else methods:
        if isinstance(method, str) and method.rpartition("+")[2] == PAPER:
            for name in PAPER_METHODS:
                pipeline = registry.build_pipeline(method.removesuffix(PAPER) + name)
                requests.setdefault(pipeline.name, MethodRequest(pipeline, is_required=False))
            continue
        pipeline = registry.build_pipeline(method)
        previous = requests[pipeline.name].pipeline if pipeline.name in requests else pipeline
        if previous.method is not pipeline.method or previous.steps != pipeline.steps:
            raise InputError(f"Two different methods are named '{pipeline.name}'.")
        requests[pipeline.name] = MethodRequest(pipeline)
    if not requests:
        raise InputError("Name at least one method. `tlbench methods` lists them.")
    return list(requests.values())


class Experiment:
    """A config with its methods resolved and checked. Data is loaded on first use, since that can take long."""

    def __init__(self, config: ExperimentConfig, extra_methods: Sequence[str] = ()) -> None:
        self.config = config
        self.settings = config.settings
        self.registry = Registry(config.plugins)
        self.requests = resolve_methods(config.method, self.registry)
        requested_names = {request.pipeline.name for request in self.requests}
        self.requests += [
            MethodRequest(self.registry.build_pipeline(name)) for name in extra_methods if name not in requested_names
        ]
        self.tuners = build_tuners(self.requests, config.set, self.settings)

    @property
    def tuner(self) -> Tuner:
        """The tuner of a workflow that takes a single method."""
        if len(self.tuners) > 1:
            raise InputError(f"This command takes one method at a time, not {len(self.tuners)}.")
        return self.tuners[0]

    @property
    def read_options(self) -> LoadOptions:
        return LoadOptions(**self.config.read_options)

    def load_dataset(self, source: DatasetLike, options: LoadOptions) -> Dataset:
        """Load a named dataset or files, or apply `options` to a dataset in memory."""
        if isinstance(source, Dataset):
            return apply_read_options(source, options)
        return load_sources(self.registry, source, options)

    def load_reference(self, source: DatasetLike | None) -> Dataset | None:
        """Load a reference, which one of the methods must be able to use."""
        if source is None:
            return None
        if not any(request.pipeline.uses_reference for request in self.requests):
            name = self.requests[0].pipeline.name
            raise InputError(f"{name} cannot use a reference. Put the step whiten first, as in --method whiten+{name}.")
        if isinstance(source, Dataset):
            return source
        return load_sources(self.registry, source, LoadOptions(mirror=self.config.mirror))

    @cached_property
    def reference_data(self) -> Dataset | None:
        return self.load_reference(self.config.reference)

    @cached_property
    def data(self) -> Dataset:
        return self.load_dataset(self.config.dataset, self.read_options)

    @cached_property
    def data_fingerprint(self) -> str:
        return self.data.fingerprint()

    @cached_property
    def client(self) -> "ExperimentClient":
        """The MLflow experiment. It is created on first use, so that a refused request leaves nothing behind."""
        from tlbench.tracking.client import ExperimentClient

        return ExperimentClient(self.config.mlflow_experiment)

    def plan_sweeps(
        self,
        kind: str = SWEEP,
        *,
        requests: Sequence[MethodRequest] | None = None,
        tasks: Tasks = None,
        overrides: Mapping[str, Any] | None = None,
        settings: EvaluationSettings | None = None,
    ) -> list[SweepSpec]:
        """Plan a sweep for each method and task. Each keyword replaces that part of the config."""
        reference_data = self.reference_data  # Its errors are raised before the data is loaded.
        return plan_sweeps(
            self.data,
            requests or self.requests,
            tasks or self.config.task,
            self.config.set if overrides is None else overrides,
            settings or self.settings,
            kind=kind,
            data_fingerprint=self.data_fingerprint,
            reference_data=reference_data,
        )

    def build_run_config(self, spec: SweepSpec) -> dict[str, Any]:
        """Return the options, as plain values, that repeat `spec` by itself."""
        options = {"method": spec.metadata.method, "task": spec.metadata.task, **spec.design.data.source_options}
        if self.config.plugins:
            options["plugins"] = self.config.plugins
        options |= spec.design.settings.get_changed_options()
        if "search" in options:
            options["search"] = spec.metadata.search
        if reference := spec.design.get_reference(spec.tuner.pipeline):
            options["reference"] = reference.sources
        if spec.metadata.overrides:
            options["set"] = spec.metadata.overrides.split()
        changed_options = self.config.get_changed_options()
        return options | {name: changed_options[name] for name in self.config.logged_options if name in changed_options}

    def run_sweeps(self, specs: Sequence[SweepSpec]) -> list[SweepResult]:
        """Run and log sweeps. If some fail, raise SweepsFailed after the others have finished."""
        runs, failures = self._run_specs(specs)
        results = [SweepResult(**vars(run.result), run=run.reader, reused=run.is_reused) for run in runs]
        if failures:
            raise SweepsFailed(failures, results)
        return results

    def run_scans(self, specs: Sequence[SweepSpec]) -> "list[FinishedRun]":
        """Run and log scans. If some fail, raise TlbenchError after the others have finished."""
        runs, failures = self._run_specs(specs)
        if failures:
            raise TlbenchError("\n".join(failures))
        for spec, run in zip(specs, runs):
            if run.is_reused:
                log.info("%s is reused from MLflow. --rerun recomputes.", spec.name)
        return runs

    def _run_specs(self, specs: Sequence[SweepSpec]) -> "tuple[list[FinishedRun], list[str]]":
        config = self.config
        with open_executor(specs, config.workers, config.scheduler) as executor:
            # MLflow takes seconds to import, during which the workers start.
            from tlbench.tracking.leaderboard import try_refresh_leaderboards
            from tlbench.workflows.runner import Runner
            from tlbench.workflows.tracked_sweep import TrackedSweep

            jobs = [TrackedSweep(spec, self.client, self.build_run_config(spec), config.rerun) for spec in specs]
            step_count = sum(spec.count_steps(spec.items) for spec in specs)
            unit = f"{specs[0].progress_unit}s"
            with show_progress(step_count, unit, config.progress, executor.get_fit_count) as advance:
                Runner(jobs, executor, advance).run()
            try_refresh_leaderboards(self.client, {spec.data_fingerprint for spec in specs})
        return [job.finished_run for job in jobs if job.finished_run], [job.failure for job in jobs if job.failure]
