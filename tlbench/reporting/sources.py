"""The contribution of each source to a target, tested against training on the target alone."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from tlbench.datasets.task import split_task
from tlbench.evaluation.statistics import UnitScores, tabulate_differences
from tlbench.reporting.comparison import SIGNIFICANCE_LEVEL
from tlbench.reporting.formats import to_json_data
from tlbench.reporting.layout import Section
from tlbench.reporting.score_tables import NOISE_BEATS_CHANCE
from tlbench.tracking.ranking import PRIMARY_METRIC, ScoreKeys, get_direction
from tlbench.tracking.run_reader import RunReader
from tlbench.utils.number_formatting import format_difference, format_interval, format_p_value, format_percent

_NO_SOURCES = "(none)"
_ALL_SOURCES = "(all)"


class SourcesResult:
    """Sweeps of one target, on the same folds. Accuracies are fractions.

    Attributes
    ----------
    title : str
    table : DataFrame
        A row for the target alone, for each source, and for all together. `difference`, `low`, `high` and `p_holm`
        compare a row with the first, and `verdict` is "helps", "harms" or "unclear".
    notes : list of str
    """

    def __init__(self, baseline_run: RunReader, source_runs: Sequence[RunReader]) -> None:
        metadata = source_runs[-1].metadata
        self._metric = PRIMARY_METRIC
        self._keys = ScoreKeys.from_metric(self._metric)
        self._protocol = metadata.protocol
        self.protocol = str(metadata.protocol)
        self.simulated = metadata.simulated
        self.target = split_task(metadata.task)[-1][0]
        self.chance = baseline_run.metrics["chance"]
        self.dataset = metadata.data_name
        self.title = f"Sources for {self.target} with {metadata.variant}, on {self.dataset}"
        self.table = self._build_table(baseline_run, source_runs)
        self.notes = [f"Protocol {metadata.protocol}: {metadata.protocol_reason}.", *metadata.notes]
        if baseline_run.metadata.method != metadata.method:
            self.notes.append(
                f"{metadata.method} needs a source, so the target alone is {baseline_run.metadata.method}, "
                "and the differences are also those between the two methods."
            )
        if self._keys.null in baseline_run.metrics:
            self.notes.append(NOISE_BEATS_CHANCE)

    def __repr__(self) -> str:
        return f"{self.title}\n{self.table[['sources', self._keys.score, 'difference', 'p_holm', 'verdict']]}"

    def to_json(self) -> dict[str, Any]:
        """Return the result as `--json` prints it.

        Returns
        -------
        dict
        """
        return {
            "dataset": self.dataset,
            "target": self.target,
            "protocol": self.protocol,
            "simulated": self.simulated,
            "chance": self.chance,
            "notes": self.notes,
            "rows": to_json_data(self.table),
        }

    def section(self) -> Section:
        """Return the table as the command prints it.

        Returns
        -------
        Section
        """
        label = self._metric.label
        headers = ["sources", label, "one at a time", "difference", "95% interval", "Holm p", "verdict"]
        rows = []
        for index, row in enumerate(self.table.to_dict("records")):
            texts = [row["sources"], format_percent(row[self._keys.score]), format_percent(row[self._keys.inductive])]
            if index == 0:  # The baseline is not tested.
                texts += ["", "", "", ""]
            else:
                texts += [
                    format_difference(row["difference"]),
                    format_interval(row["low"], row["high"]),
                    format_p_value(row["p_holm"]),
                    row["verdict"],
                ]
            rows.append(texts)
        bias = "high" if self._metric.greater_is_better else "low"
        note = (
            f"In percent; chance is {format_percent(self.chance)}. "
            "Differences are from the target alone, on the same folds. "
            "Their intervals and p-values are corrected for the number of rows. "
            f"The best row's {label} is too {bias} an estimate for a source that is chosen by this table."
        )
        return Section.from_texts(self.title, headers, rows, "\n".join([note, *self.notes]))

    def _build_table(self, baseline_run: RunReader, source_runs: Sequence[RunReader]) -> pd.DataFrame:
        rows = [self._build_row(_NO_SOURCES, baseline_run)]
        baseline_scores = self._compute_unit_scores(baseline_run)
        score_pairs = []
        for run in source_runs:
            sources, _ = split_task(run.metadata.task)
            rows.append(self._build_row(_ALL_SOURCES if len(sources) > 1 else sources[0], run))
            score_pairs.append(([self._compute_unit_scores(run)], [baseline_scores]))
        tests = tabulate_differences(score_pairs).drop(columns="units")
        gains = get_direction(self._metric) * tests["difference"]
        tests["verdict"] = list(map(_get_verdict, gains, tests["p_holm"]))
        return pd.DataFrame(rows).join(tests.set_axis(tests.index + 1))

    def _build_row(self, sources: str, run: RunReader) -> dict[str, Any]:
        keys = self._keys
        return {
            "sources": sources,
            "task": run.metadata.task,
            "method": run.metadata.variant,
            keys.score: run.metrics[keys.score],
            keys.low: run.metrics[keys.low],
            keys.high: run.metrics[keys.high],
            keys.inductive: run.metrics.get(keys.inductive, float("nan")),
            "trained_on": run.metadata.trained_on,
            "run_id": run.run_id,
        }

    def _compute_unit_scores(self, run: RunReader) -> UnitScores:
        return UnitScores.from_predictions(run.read_table("predictions"), self._protocol, metric=self._metric)


def _get_verdict(gain: float, p_holm: float) -> str:
    if p_holm >= SIGNIFICANCE_LEVEL:
        return "unclear"
    return "helps" if gain > 0 else "harms"
