"""The main finding of a comparison, in a few sentences."""

from tlbench.datasets.samples import DEFAULT_EXPERIMENT
from tlbench.evaluation.statistics import UnitScores, estimate_difference, estimate_score
from tlbench.exceptions import format_list
from tlbench.reporting.comparison import SIGNIFICANCE_LEVEL, Comparison
from tlbench.reporting.score_tables import AVERAGE
from tlbench.tracking.ranking import ScoreKeys, get_direction
from tlbench.utils.number_formatting import format_interval, format_percent
from tlbench.utils.text_formatting import format_count, join_with_and

_MAX_NAMED_METHODS = 5
_CONFOUND_COLUMN = "predicted_by_confounds"
_TOLERANCE = 1e-9


def build_headline(comparison: Comparison) -> list[str]:
    """State which method was best, whether it beat chance and the others, and what else could explain its score.

    `comparison` must be an element of `Comparison.parts`, so that its tasks are of one kind.
    """
    scores = comparison.score_table.ranked_scores
    best_method = scores.index[0]
    best_text = format_percent(scores[best_method])
    tied_methods = [method for method, score in scores.items() if format_percent(score) == best_text]
    sentences = [
        _describe_best_score(comparison, tied_methods),
        _compare_with_chance(comparison, best_method),
        _compare_with_competitors(comparison, best_method),
        _compare_with_confounds(comparison, best_method),
    ]
    return [sentence for sentence in sentences if sentence]


def _format_methods(methods: list[str]) -> str:
    if len(methods) <= _MAX_NAMED_METHODS:
        return join_with_and(methods)
    return format_list(methods, _MAX_NAMED_METHODS - 1)


def _compute_unit_scores(comparison: Comparison, method: str, column: str = "predicted") -> list[UnitScores]:
    group = comparison.group
    return [
        UnitScores.from_predictions(comparison.predictions[method, task], group.metadata.protocol, column, group.metric)
        for task in comparison.score_table.averaged_tasks
    ]


def _describe_scope(comparison: Comparison) -> str:
    tasks = comparison.score_table.averaged_tasks
    simulated = comparison.group.metadata.simulated
    if tasks == [DEFAULT_EXPERIMENT]:
        return "On these simulated data" if simulated else "On these data"
    scope = f"On task {tasks[0]}" if len(tasks) == 1 else f"Averaged over {len(tasks)} tasks {comparison.kind}".strip()
    return f"{scope} of simulated data" if simulated else scope


def _describe_best_score(comparison: Comparison, tied_methods: list[str]) -> str:
    metric = comparison.group.metric
    method_count = len(comparison.group.ranked_variants)
    if method_count == 1:
        article = "an" if metric.label[0] in "aeiou" else "a"
        claim = f"had {article} {metric.label} of"
    else:
        verb = "had" if len(tied_methods) == 1 else "tied for"
        superlative = "highest" if metric.greater_is_better else "lowest"
        claim = f"{verb} the {superlative} {metric.label} of {method_count} methods,"
    estimate = comparison.intervals_on(AVERAGE).loc[tied_methods[0]]
    interval = f"95% interval {format_interval(estimate['low'], estimate['high'])}"
    if len(tied_methods) > 1:
        interval += f" for {tied_methods[0]}"
    score = format_percent(estimate[metric.name])
    return f"{_describe_scope(comparison)}, {_format_methods(tied_methods)} {claim} {score}% ({interval})."


def _compare_with_chance(comparison: Comparison, method: str) -> str:
    group = comparison.group
    direction = get_direction(group.metric)
    baseline = group.average("chance")[method]
    baseline_text = f"chance ({format_percent(baseline)}%)"
    null_score = group.average(ScoreKeys.from_metric(group.metric).null)[method]
    if direction * (null_score - baseline) > 0:
        baseline = null_score
        baseline_text = f"the {format_percent(null_score)}% that it scores on pure noise under this protocol"
    # A proportion of exactly 1 has no variance to test against.
    estimate = estimate_score(_compute_unit_scores(comparison, method), min(baseline, 1 - _TOLERANCE), group.metric)
    if estimate.low <= baseline <= estimate.high:
        return f"That cannot be told apart from {baseline_text}."
    side = "below" if estimate.high < baseline else "above"
    is_better = direction * (estimate.value - baseline) > 0
    if is_better and estimate.p_value * len(group.ranked_variants) >= SIGNIFICANCE_LEVEL:
        caveat = "but by so little that the best of several methods could get there by luck"
        return f"That is {side} {baseline_text}, {caveat}."
    return f"That is {side} {baseline_text}."


def _compare_with_competitors(comparison: Comparison, method: str) -> str:
    competitors = [name for name in comparison.methods if name != method and name in comparison.group.ranked_variants]
    if not competitors:
        return ""
    significant_pairs = comparison.pairs[comparison.pairs["p_holm"] < SIGNIFICANCE_LEVEL]
    beaten = set(significant_pairs["worse"][significant_pairs["better"] == method])
    unbeaten = [name for name in competitors if name not in beaten]
    if not unbeaten:
        description = competitors[0] if len(competitors) == 1 else f"all {len(competitors)} others"
        return f"In paired tests, {method} was significantly better than {description}."
    if unbeaten == competitors:
        description = competitors[0] if len(competitors) == 1 else "any of the others"
        if len(significant_pairs):
            description += f", though {format_count(len(significant_pairs), 'other pair')} differed"
        return f"In paired tests, {method} was not significantly better than {description}."
    return (
        f"In paired tests, {method} was significantly better than {len(competitors) - len(unbeaten)} of the "
        f"{len(competitors)} others, but not than {_format_methods(unbeaten)}."
    )


def _compare_with_confounds(comparison: Comparison, method: str) -> str:
    tasks = comparison.score_table.averaged_tasks
    if not all(_CONFOUND_COLUMN in comparison.predictions[method, task] for task in tasks):
        return ""
    metric = comparison.group.metric
    direction = get_direction(metric)
    confound_scores = _compute_unit_scores(comparison, method, _CONFOUND_COLUMN)
    difference = estimate_difference(_compute_unit_scores(comparison, method), confound_scores)
    confound_score = estimate_score(confound_scores, metric=metric).value
    prefix = f"The site or covariates alone, without any feature, gave {format_percent(confound_score)}%"
    if direction * difference.value > 0 and difference.p_value < SIGNIFICANCE_LEVEL:
        return f"{prefix}, which is significantly {'less' if metric.greater_is_better else 'more'}."
    if direction * (confound_score - comparison.group.average("chance")[method]) <= _TOLERANCE:
        return f"{prefix}, which is no better than chance."
    return f"{prefix}; {method} was not significantly better, so they may explain its {metric.label}."
