"""The name and the Markdown description of a run in MLflow's UI."""

from collections.abc import Mapping

import pandas as pd

from tlbench.evaluation.result import SWEEP, EvaluationMetadata, EvaluationResult
from tlbench.evaluation.statistics import SIGNIFICANCE_LEVEL
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.tracking import ui_format
from tlbench.utils.number_formatting import format_interval, format_p_value, format_percent
from tlbench.utils.text_formatting import format_count

_ARTIFACT_LABELS = {
    "folds.svg": "figure of the folds",
    "search.svg": "figure of the search",
    "folds.csv": "table of folds",
}
_METRIC_LABELS = {
    "chance": "Chance",
    "accuracy_alone": "One row at a time",
    "confound_accuracy": "From the site and covariates alone",
    "null_accuracy": "On pure noise",
}


def format_run_name(metadata: EvaluationMetadata) -> str:
    """Return a name such as `disvm A->B on haxby`, after the kind unless that is a plain sweep."""
    name = f"{metadata.variant[:100]} {metadata.task[:60]} on {metadata.data_name}"
    return name if metadata.kind == SWEEP else f"{metadata.kind}: {name}"


def format_modal_parameters(folds: pd.DataFrame, trials: pd.DataFrame) -> str:
    """Format the value of each searched parameter that most folds selected, such as `C=1 (31 of 50 folds)`."""
    texts = []
    for column in folds.columns[folds.columns.str.startswith(PARAMETER_PREFIX)]:
        counts = folds[column].value_counts()
        if column in trials and trials[column].nunique() > 1 and len(counts):
            frequency = "" if counts.iloc[0] == len(folds) else f" ({counts.iloc[0]} of {len(folds)} folds)"
            texts.append(f"{column.removeprefix(PARAMETER_PREFIX)}={counts.index[0]}{frequency}")
    return ", ".join(texts)[:1000]


def format_score_with_interval(metrics: Mapping[str, float]) -> str:
    """Format the score as `74.2% (50.3 to 89.1)`. Runs of release 0.1.0 have no interval."""
    text = f"{format_percent(metrics['accuracy'])}%"
    if "accuracy_low" not in metrics:
        return text
    return f"{text} ({format_interval(metrics['accuracy_low'], metrics['accuracy_high'])})"


def format_artifact_links(urls: Mapping[str, str]) -> str:
    """Format a Markdown link for each artifact in `urls`, a mapping of name → URL."""
    return " · ".join(f"[{_ARTIFACT_LABELS[name]}]({url})" for name, url in urls.items())


def describe_sweep(result: EvaluationResult, modal_parameters: str, artifact_links: str) -> str:
    """Describe a sweep, with its main figures in the first lines, which are all that the UI shows at first."""
    metrics = result.metrics
    metadata = result.metadata
    interval = format_interval(metrics["accuracy_low"], metrics["accuracy_high"])
    sentences = [f"**Accuracy {format_percent(metrics['accuracy'])}%** (95% interval {interval})."]
    sentences += [
        f"{label}: {format_percent(metrics[name])}%." for name, label in _METRIC_LABELS.items() if name in metrics
    ]
    if "p_value" in metrics:
        sentences.append(f"Permutation p: {ui_format.escape_markdown(format_p_value(metrics['p_value']))}.")
    sentences.append(ui_format.escape_markdown(f"It was {metadata.trained_on}."))
    if modal_parameters:
        sentences.append(ui_format.escape_markdown(f"Usually {modal_parameters}."))
    sentences.append(artifact_links)
    notes = [f"Protocol {metadata.protocol}: {metadata.protocol_reason}.", *metadata.notes]
    return ui_format.format_note([" ".join(sentences), "", *(f"- {ui_format.escape_markdown(note)}" for note in notes)])


def describe_scan(result: EvaluationResult) -> str:
    """Describe an evaluation of many regions or spheres."""
    metrics = result.metrics
    unit = "sphere" if "spheres" in result.metadata.details else "region"
    text = (
        f"Accuracy in {format_count(len(result.tables['scores']), unit)}: at most "
        f"{format_percent(metrics['highest_accuracy'])}%, which is optimistic, and "
        f"{format_percent(metrics['median_accuracy'])}% in the median. It was {result.metadata.trained_on}."
    )
    if "significant" in metrics:
        text += f" With family-wise p ≤ {SIGNIFICANCE_LEVEL}: {metrics['significant']:,}."
    return ui_format.escape_markdown(text)
