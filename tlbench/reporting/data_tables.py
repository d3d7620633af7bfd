"""Descriptions of the data and the tasks, as in Tables 2 and 3 of the DI-SVM paper."""

from collections.abc import Collection

from tlbench.datasets.samples import sort_names
from tlbench.datasets.task import parse_sources_and_target, split_task
from tlbench.evaluation.design_summary import DesignSummary, ExperimentSummary
from tlbench.exceptions import format_list
from tlbench.reporting.comparison import Comparison
from tlbench.reporting.layout import Section
from tlbench.utils.number_formatting import format_percent
from tlbench.utils.text_formatting import format_count, join_with_and

_UNKNOWN = "?"


def read_design_summaries(comparison: Comparison) -> dict[str, DesignSummary]:
    """Return each task's design. A task is missing if all of its sweeps are from a release that stored none."""
    run_by_task = {task: run for (_, task), run in comparison.group.runs.items() if run.has_table("design")}
    return {task: DesignSummary.from_table(run.read_table("design")) for task, run in run_by_task.items()}


class DataTables:
    """What the sweeps of a comparison recorded about their data."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        latest_first = sorted(comparison.group.runs.values(), key=lambda run: -run.used_at)
        self._metadata = [run.metadata for run in latest_first]
        self._designs = read_design_summaries(comparison)
        self._predictions = {task: table for (_, task), table in comparison.predictions.items()}

    def build_paragraphs(self) -> list[str]:
        """Describe the samples and credit their source, in the words of the latest sweep that has any."""
        descriptions = [metadata.data_description for metadata in self._metadata if metadata.data_description]
        credits = [metadata.data_credit for metadata in self._metadata if metadata.data_credit]
        description = descriptions[0] if descriptions else "No description of the data was stored with these sweeps."
        if self._designs:
            design = next(iter(self._designs.values()))
            description += f" Number of {design.feature_kind} in a sample: {design.feature_count:,}."
        return [description, f"Source: {credits[0]}"] if credits else [description]

    def build_experiment_section(self) -> Section:
        """Build a table with a row for each experiment that a task uses."""
        descriptions: dict[str, str] = {}
        for metadata in reversed(self._metadata):
            descriptions.update(metadata.experiment_descriptions)
        summaries = self._summarize_experiments()
        tasks = self._comparison.tasks
        rows = []
        for name in sort_names(name for task in tasks for side in split_task(task) for name in side):
            row = {"experiment": name, "description": descriptions.get(name, "")}
            rows.append(row | _format_experiment(summaries.get(name)))
        note = ""
        if len(self._designs) < len(tasks):
            note = "Sweeps from an earlier tlbench recorded only the labelled samples of their targets."
        return _build_section("Experiments", rows, ("subjects", "samples"), note)

    def build_task_section(self) -> Section:
        """Build a table with a row for each task."""
        tasks = self._comparison.tasks
        chance_levels = self._comparison.frame("chance").mean()
        rows = [self._format_task(task, chance_levels[task]) for task in tasks]
        note = "A task is to tell the classes apart in held-out samples of the target experiment."
        for task in tasks:
            sources, target = parse_sources_and_target(task)
            if sources:
                note += f" In {task}, methods may learn from {join_with_and(sources)}, and are tested on {target}."
                break
        reasons = sorted({metadata.protocol_reason for metadata in self._metadata})
        note += f" Protocol {self._comparison.group.metadata.protocol}: {'; '.join(reasons)}."
        numeric_headers = ("source samples", "target samples", "subjects in both", "chance (%)")
        return _build_section("Tasks", rows, numeric_headers, note)

    def _summarize_experiments(self) -> dict[str, ExperimentSummary]:
        """Use the stored designs, and otherwise the predictions, which cover every labelled sample of a target."""
        summaries = {}
        for task, predictions in self._predictions.items():
            _, target = parse_sources_and_target(task)
            samples = predictions.drop_duplicates("row")
            class_counts = samples["label"].value_counts()
            summaries[target] = ExperimentSummary(
                studies=[],
                subjects=samples["subject"].nunique() if "subject" in samples else 0,
                classes={name: class_counts[name] for name in sort_names(class_counts.index)},
                unlabelled=0,
            )
        for design in self._designs.values():
            summaries.update(design.experiments)
        return summaries

    def _format_task(self, task: str, chance: float) -> dict[str, str]:
        sources, target = parse_sources_and_target(task)
        predictions = self._predictions[task]
        design = self._designs.get(task)
        classes = design.classes if design else sort_names(predictions["label"])
        row = {
            "task": task,
            "sources": ", ".join(sources),
            "target": target,
            "classes": " against ".join(classes) if len(classes) == 2 else format_count(len(classes), "class"),
            "source samples": "",
            "target samples": f"{predictions['row'].nunique():,}",
            "subjects in both": "",
            "chance (%)": format_percent(chance),
        }
        if design and sources:
            row["source samples"] = f"{design.source_sample_count:,}"
            if design.shared_subject_count is not None:
                row["subjects in both"] = f"{design.shared_subject_count:,}"
        return row


def _format_experiment(summary: ExperimentSummary | None) -> dict[str, str]:
    if summary is None:
        return {"study": "", "samples by class": _UNKNOWN, "subjects": _UNKNOWN, "samples": _UNKNOWN}
    class_counts = [f"{name} ({count:,})" for name, count in summary["classes"].items()]
    if summary["unlabelled"]:
        class_counts.insert(0, f"without a label ({summary['unlabelled']:,})")
    return {
        "study": format_list(summary["studies"]),
        "samples by class": format_list(class_counts, 40),
        "subjects": f"{summary['subjects']:,}" if summary["subjects"] else "",
        "samples": f"{sum(summary['classes'].values()) + summary['unlabelled']:,}",
    }


def _build_section(heading: str, rows: list[dict[str, str]], numeric_headers: Collection[str], note: str) -> Section:
    """Build a section from the columns that are not empty."""
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    text_column_count = sum(header not in numeric_headers for header in headers)
    texts = [[row[header] for header in headers] for row in rows]
    return Section.from_texts(heading, headers, texts, note, text_column_count)
