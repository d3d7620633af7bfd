"""The methods paragraph of a report.

Each clause is generated for every sweep. Where the sweeps disagree, each sentence names those that it applies to.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from tlbench.datasets.task import parse_sources_and_target
from tlbench.evaluation.design_summary import DesignSummary
from tlbench.evaluation.result import EvaluationMetadata
from tlbench.evaluation.statistics import PAIRED_INFLATION
from tlbench.metrics.base import INTERVAL_INFLATION, Metric
from tlbench.reporting.comparison import Comparison
from tlbench.reporting.data_tables import read_design_summaries
from tlbench.reporting.sections import describe_sampling_unit
from tlbench.tracking.ranking import ScoreKeys
from tlbench.tracking.run_reader import RunReader
from tlbench.utils.text_formatting import format_count, join_with_and, pluralize

_MAX_NAMED_VARIANTS = 3  # With more, the largest group is called "all other cases".


@dataclass
class _SweepContext:
    """What the clauses need to know about one sweep."""

    variant: str
    task: str
    run: RunReader
    design: DesignSummary | None
    metric: Metric

    @property
    def metadata(self) -> EvaluationMetadata:
        return self.run.metadata

    @property
    def keys(self) -> ScoreKeys:
        return ScoreKeys.from_metric(self.metric)

    @property
    def has_sources(self) -> bool:
        return bool(parse_sources_and_target(self.task)[0])

    @property
    def trains_on_sources_only(self) -> bool:
        """False on the diagonal of a train × test matrix, which has no sources whatever its protocol."""
        return self.has_sources and not self.metadata.protocol.uses_target_labels

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self.run.read_table("trials")


# Returns "" if the sweep did nothing of the kind, and None if the clause does not apply to it.
_ClauseBuilder = Callable[[_SweepContext], str | None]


def build_methods_sentences(comparison: Comparison) -> list[str]:
    """Describe how the sweeps of `comparison` were evaluated."""
    designs = read_design_summaries(comparison)
    sweeps = [
        _SweepContext(variant, task, run, designs.get(task), comparison.group.metric)
        for (variant, task), run in comparison.runs.items()
    ]
    procedure_clauses: list[_ClauseBuilder] = [
        _describe_preprocessing,
        _describe_folds,
        _describe_class_matching,
        _describe_training_labels,
        _describe_source_labels,
        _describe_held_out_features,
        _describe_fixed_parameters,
        _describe_search,
        _describe_inner_splits,
    ]
    control_clauses: list[_ClauseBuilder] = [
        _describe_inductive_score,
        _describe_confound_baseline,
        _describe_noise_control,
        _describe_permutation_test,
    ]
    sentences = _describe_methods_and_tasks(comparison, sweeps)
    for build_clause in procedure_clauses:
        sentences += _build_sentences(sweeps, build_clause)
    sentences += _describe_statistics(comparison)
    for build_clause in control_clauses:
        sentences += _build_sentences(sweeps, build_clause)
    return sentences


def _build_sentences(sweeps: Sequence[_SweepContext], build_clause: _ClauseBuilder) -> list[str]:
    """Return a sentence for each distinct clause, the rarest first."""
    sweeps_by_clause: dict[str, list[_SweepContext]] = {}
    applicable_sweeps = []
    for sweep in sweeps:
        clause = build_clause(sweep)
        if clause is not None:
            sweeps_by_clause.setdefault(clause, []).append(sweep)
            applicable_sweeps.append(sweep)
    if len(sweeps_by_clause) <= 1:
        return [f"{clause[0].upper()}{clause[1:]}." for clause in sweeps_by_clause if clause]

    clauses = sorted(sweeps_by_clause, key=lambda clause: len(sweeps_by_clause[clause]))
    scopes = {clause: _describe_scope(sweeps_by_clause[clause], applicable_sweeps) for clause in clauses if clause}
    if "" not in sweeps_by_clause:
        most_common_clause = clauses[-1]
        variant_count = len({sweep.variant for sweep in sweeps_by_clause[most_common_clause]})
        if scopes[most_common_clause].startswith("For") and variant_count > _MAX_NAMED_VARIANTS:
            scopes[most_common_clause] = "In all other cases"
    return [f"{scope}, {clause}." for clause, scope in scopes.items()]


def _describe_scope(subset: Sequence[_SweepContext], all_sweeps: Sequence[_SweepContext]) -> str:
    """Identify `subset` within `all_sweeps`: by its variants, by its tasks, or else by both."""
    tasks_by_variant: dict[str, list[str]] = {}
    for sweep in subset:
        tasks_by_variant.setdefault(sweep.variant, []).append(sweep.task)
    if sum(sweep.variant in tasks_by_variant for sweep in all_sweeps) == len(subset):
        return f"For {join_with_and(tasks_by_variant)}"
    subset_tasks = dict.fromkeys(sweep.task for sweep in subset)
    if sum(sweep.task in subset_tasks for sweep in all_sweeps) == len(subset):
        return f"On {join_with_and(subset_tasks)}"
    variants_by_tasks: dict[str, list[str]] = {}
    for variant, tasks in tasks_by_variant.items():
        variants_by_tasks.setdefault(join_with_and(tasks), []).append(variant)
    phrases = [f"{join_with_and(variants)} on {task_list}" for task_list, variants in variants_by_tasks.items()]
    return "For " + ", and for ".join(phrases)


def _format_citation(metadata: EvaluationMetadata) -> str:
    details = "; ".join(text for text in (metadata.method_summary, metadata.method_citation) if text)
    return f"{metadata.method} ({details})" if details else metadata.method


def _describe_methods_and_tasks(comparison: Comparison, sweeps: Sequence[_SweepContext]) -> list[str]:
    verb = "compared" if len(comparison.methods) > 1 else "evaluated"
    citations = {sweep.metadata.method: _format_citation(sweep.metadata) for sweep in sweeps}
    method_list = join_with_and(citations.values())
    if len(citations) < len(comparison.methods):
        method_list += f", in {len(comparison.methods)} variants,"
    versions = join_with_and(sorted({sweep.run.version for sweep in sweeps}))
    sentences = [
        f"With tlbench {versions}, we {verb} {method_list} on {format_count(len(comparison.tasks), 'task')} "
        f"of the dataset {comparison.group.data_name}."
    ]
    for variant in comparison.methods:
        tasks = [sweep.task for sweep in sweeps if sweep.variant == variant]
        if len(tasks) < len(comparison.tasks):
            sentences.append(f"We ran {variant} only on {join_with_and(tasks)}.")
    return sentences


def _describe_preprocessing(sweep: _SweepContext) -> str:
    scaling = "divided by one number so that their variances summed to 1"
    if sweep.metadata.preprocess == "zscore":
        return f"features were standardised within each {sweep.metadata.zscore_by}, and then {scaling}"
    if sweep.metadata.preprocess == "scale":
        return f"features were {scaling}"
    return "features were not rescaled"


def _describe_folds(sweep: _SweepContext) -> str:
    metadata = sweep.metadata
    if metadata.protocol.holds_out_entire_target:
        frequency = "once" if metadata.repeats == 1 else f"in each of {metadata.repeats} repeats"
        return f"all labels of the target were held out together, {frequency} (seed {metadata.seed})"
    if metadata.folds == "all":
        scheme = f"leave-one-{metadata.group_by}-out"
    else:  # The data may allow fewer folds than were requested.
        scheme = f"{sweep.run.read_table('folds')['fold'].nunique()}-fold"
    if metadata.repeats != 1:
        scheme = f"{metadata.repeats} repeats of {scheme}"
    if metadata.group_by == "sample":
        test_units = "single samples of the target, stratified by class"
    else:
        test_units = f"whole {pluralize(metadata.group_by)} of the target"
    return (
        f"{sweep.metric.label} was estimated by {scheme} cross-validation (seed {metadata.seed}), "
        f"holding out {test_units}"
    )


def _describe_class_matching(sweep: _SweepContext) -> str:
    if sweep.design and sweep.design.are_folds_matched and not sweep.metadata.protocol.holds_out_entire_target:
        return "training sets kept the class proportions, if need be by leaving out surplus labels"
    return ""


def _describe_training_labels(sweep: _SweepContext) -> str:
    if sweep.trains_on_sources_only:
        return "training used the labels of the sources alone"
    target_units = f"the target's remaining {pluralize(sweep.metadata.group_by)}"
    if sweep.has_sources and sweep.metadata.uses_sources:
        return f"training used the labels of the sources and of {target_units}"
    return f"training used only the labels of {target_units}"


def _describe_source_labels(sweep: _SweepContext) -> str | None:
    metadata = sweep.metadata
    if not metadata.uses_sources or (sweep.design and not sweep.design.shared_subject_count):
        return None
    subject = "any labels that a held-out subject had in a source"
    if metadata.source_masking == "all":
        return f"{subject} were hidden too"
    if metadata.source_masking == "uneven":
        return f"{subject} stayed in training, unless that subject's classes were uneven"
    return f"{subject} stayed in training"


def _describe_held_out_features(sweep: _SweepContext) -> str:
    return "the features of the held-out samples were available during fitting, but never their labels"


def _describe_fixed_parameters(sweep: _SweepContext) -> str:
    phrases = []
    for override in sweep.metadata.overrides.split():
        name, _, value = override.partition("=")
        is_searched = "," in value or ".." in value
        if value and not is_searched:
            phrases.append(f"{name} at {value}")
    return f"we fixed {join_with_and(phrases)}" if phrases else ""


def _describe_search(sweep: _SweepContext) -> str:
    if sweep.trials.empty:
        return "no parameter was searched"
    search = sweep.metadata.search
    trial_count = format_count(sweep.metadata.trials or 0, "trial")
    descriptions = {
        "staged": "a grid search" if sweep.trials["stage"].nunique() == 1 else "a grid search in stages",
        "grid": "a grid search",
        "random": f"a random search of {trial_count}",
        "tpe": f"a tree-structured Parzen estimator with {trial_count}",
    }
    sampler_class = search.rpartition("-")[0]  # A user's sampler is named by its class and a digest.
    description = descriptions.get(search, f"Optuna's {sampler_class} with up to {trial_count}")
    return f"{description} chose the parameters anew in each fold"


def _describe_inner_splits(sweep: _SweepContext) -> str | None:
    if sweep.trials.empty:
        return None
    domain = "sources'" if sweep.trains_on_sources_only else "target's"
    # The fraction is rounded, so that tasks of nearly the same size get the same clause.
    fraction = f"about {round(sweep.design.validation_fraction, 1):.0%}" if sweep.design else "a part"
    splits = format_count(sweep.metadata.inner_splits, "random inner split")
    return (
        f"the search maximised balanced accuracy over {splits}, "
        f"with {fraction} of the {domain} training {pluralize(sweep.metadata.group_by)} set aside for validation"
    )


def _describe_statistics(comparison: Comparison) -> list[str]:
    averaging = "" if comparison.group.metadata.repeats == 1 else ", after averaging over repeats"
    sentences = [
        f"The 95% intervals are Wilson's, with the {describe_sampling_unit(comparison)} as the unit{averaging}; the "
        f"variance between units was multiplied by at least {INTERVAL_INFLATION:g}, because they share training data."
    ]
    if len(comparison.parts) > 1:
        sentences.append("Tasks across experiments were summarised and tested apart from those within one.")
    if any(len(part.pairs) for part in comparison.parts):
        sentences.append(
            "Methods met the same folds, and were compared by two-sided paired t-tests on these units, with the "
            f"variance multiplied by at least {PAIRED_INFLATION:g}."
        )
    for part in comparison.parts:
        if len(part.pairs) > 1:
            family = f"{len(part.pairs)} pairs {part.kind}".strip()
            sentences.append(f"Their p-values and intervals have Holm's correction over the {family}.")
    if len(comparison.transfer) > 1:
        baselines = " or ".join(comparison.transfer["baseline"].unique())
        sentences.append(
            f"For negative transfer, each method that used the sources was tested against {baselines} on each task, "
            f"with Holm's correction over these {len(comparison.transfer)} tests."
        )
    return sentences


def _describe_inductive_score(sweep: _SweepContext) -> str | None:
    if sweep.keys.inductive not in sweep.run.metrics:
        return None
    return (
        f"where {sweep.metric.label} is given as “alone”, the model was refitted without the held-out samples, "
        "and predicted them one at a time"
    )


def _describe_confound_baseline(sweep: _SweepContext) -> str:
    if sweep.keys.confound not in sweep.run.metrics:
        return ""
    predictors = ["experiment", *sweep.design.confounds] if sweep.design else ["experiment", "the confounds"]
    return (
        f"a baseline without features predicted the class from {join_with_and(predictors)} in the same folds, "
        "by ridge regression or, if that did better, as the largest class"
    )


def _describe_noise_control(sweep: _SweepContext) -> str:
    if sweep.keys.null not in sweep.run.metrics:
        return ""
    return "the analysis was repeated on Gaussian noise, which can score above chance when single samples are held out"


def _describe_permutation_test(sweep: _SweepContext) -> str:
    if "p_value" not in sweep.run.metrics:
        return ""
    procedure = "the cross-validation" if sweep.trials.empty else "the cross-validation and its search"
    shuffles = format_count(sweep.metadata.permutations, "shuffle")
    return f"a permutation test repeated {procedure} for {shuffles} of the labels {sweep.metadata.shuffle_description}"
