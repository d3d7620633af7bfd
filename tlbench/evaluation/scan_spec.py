"""A scan: one method on one task in each of many regions or spheres."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from tlbench.datasets.regions import Regions, Spheres
from tlbench.evaluation.closed_form import build_closed_form_labels
from tlbench.evaluation.cross_validation import FOLD, PERMUTATION, Work, WorkItem
from tlbench.evaluation.metadata import build_metadata
from tlbench.evaluation.region_scoring import RegionScoring
from tlbench.evaluation.result import EvaluationMetadata, EvaluationResult
from tlbench.evaluation.scoring import summarize_records
from tlbench.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_permutation_p_values
from tlbench.evaluation.sweep_spec import RowsKey, SweepSpec
from tlbench.exceptions import InputError
from tlbench.methods.rows import Rows
from tlbench.utils.arrays import Array

_PERMUTATIONS_PER_ITEM = 10
_REGION_METRICS = ("accuracy_std", "accuracy_low", "accuracy_high", "accuracy_alone", "chance", "confound_accuracy")


class _ItemContent(NamedTuple):
    batch_index: int
    permutations: range


@dataclass(frozen=True, eq=False)
class ScanSpec(SweepSpec):
    """A sweep whose items are batches of regions, with the true labels or with some of the permutations."""

    regions: Regions = field(kw_only=True)

    queue_depth: ClassVar[int] = 3  # Every item carries its own voxels.
    uses_all_features: ClassVar[bool] = False

    @classmethod
    def from_sweep(cls, sweep: SweepSpec, regions: Regions) -> Self:
        return cls(sweep.design, sweep.tuner, sweep.data_fingerprint, sweep.kind, regions=regions)

    @property
    def progress_unit(self) -> str:
        return self.regions.unit

    @property
    def is_detailed(self) -> bool:
        """Whether each region gets a sweep's metrics, and not just its score."""
        return not isinstance(self.regions, Spheres)

    @cached_property
    def metadata(self) -> EvaluationMetadata:
        details = {f"{self.regions.unit}s": str(len(self.regions))}
        if isinstance(self.regions, Spheres):
            details["radius"] = f"{self.regions.radius:g}"
        return build_metadata(self.kind, self.design, self.tuner, self.data_fingerprint, details, self.regions.digest)

    @cached_property
    def closed_form_labels(self) -> Array | None:
        permutation_count = self.design.settings.permutations
        if self.is_detailed and not permutation_count:  # The fold records already give the score.
            return None
        return build_closed_form_labels(self.cross_validation, permutation_count)

    @property
    def notes(self) -> list[str]:
        """The notes on the design, and how labels were shuffled."""
        notes = list(self.metadata.notes)
        if description := self.metadata.shuffle_description:
            restriction = "" if self.closed_form_labels is None else ", and within folds"
            notes.append(f"Labels were shuffled {description}{restriction}.")
        return notes

    @cached_property
    def _contents(self) -> dict[WorkItem, _ItemContent]:
        permutations = range(self.design.settings.permutations)
        batch_indices = range(len(self.regions.batches))
        if self.closed_form_labels is not None:
            return {WorkItem(FOLD, index): _ItemContent(index, permutations) for index in batch_indices}
        contents = {WorkItem(FOLD, index): _ItemContent(index, range(0)) for index in batch_indices}
        chunks = [
            permutations[start : start + _PERMUTATIONS_PER_ITEM] for start in permutations[::_PERMUTATIONS_PER_ITEM]
        ]
        shuffled = [_ItemContent(index, chunk) for chunk in chunks for index in batch_indices]
        return contents | {WorkItem(PERMUTATION, number): content for number, content in enumerate(shuffled)}

    @cached_property
    def items(self) -> list[WorkItem]:
        return list(self._contents)

    def count_steps(self, items: Iterable[WorkItem]) -> int:
        """Count how many times `items` score a region."""
        step_count = 0
        for item in items:
            batch_index, permutations = self._contents[item]
            step_count += len(self.regions.batches[batch_index]) * (1 if item.kind == FOLD else len(permutations))
        return step_count

    def group_items(self, items: Iterable[WorkItem]) -> list[list[WorkItem]]:
        return [[item] for item in items]

    def build_work(self, item: WorkItem) -> Work:
        batch_index, permutations = self._contents[item]
        batch = self.regions.build_batch(batch_index)
        return RegionScoring(self.cross_validation, batch, self.is_detailed, self.closed_form_labels, permutations)

    def build_rows(self, item: WorkItem) -> Rows:
        design = self.design
        columns = self.regions.build_batch(self._contents[item].batch_index).columns
        return replace(design.get_layout(self.tuner.columns), X=design.data.X.take(columns, axis=1)[design.row_indices])

    def get_rows_key(self, item: WorkItem) -> RowsKey:
        return RowsKey((self, item))

    def describe_item(self, item: WorkItem) -> str:
        if not self.is_detailed:
            return f"{self.design.task} in a sphere"
        return f"{self.design.task} in region {self.regions.names[self._contents[item].batch_index]}"

    def build_result(self, records: Mapping[WorkItem, Any]) -> EvaluationResult:
        """Tabulate each region's `scores` and, under `permutations`, the maximum score for each shuffle."""
        batches = self.regions.batches
        permutation_count = self.design.settings.permutations
        scores = np.empty(len(self.regions))
        null_scores = np.empty((len(batches), permutation_count))
        region_metrics = {}
        for item, (batch_index, permutations) in self._contents.items():
            record = records[item]
            null_scores[batch_index, permutations] = record["null_scores"][0]
            if item.kind == FOLD:
                scores[batches[batch_index]] = record["scores"]
            if record.get("folds"):
                region_metrics[batch_index] = self._summarize_region(*record["folds"])
        if np.isnan(scores).all():
            raise InputError(f"Every {self.regions.unit} is constant over the task's rows: there is nothing to decode.")

        table = pd.DataFrame({"accuracy": scores.round(14)}).join(pd.DataFrame.from_dict(region_metrics, "index"))
        tables = {"scores": table}
        metrics = {"highest_accuracy": table["accuracy"].max(), "median_accuracy": table["accuracy"].median()}
        if permutation_count:
            null_maxima = np.fmax.reduce(null_scores)
            table["p_value"] = compute_permutation_p_values(scores, null_maxima)
            if self.is_detailed:
                table["p_uncorrected"] = [
                    float(compute_permutation_p_values(*pair)) for pair in zip(scores, null_scores)
                ]
            tables["permutations"] = pd.DataFrame({"highest_accuracy": null_maxima})
            metrics["significant"] = int((table["p_value"] <= SIGNIFICANCE_LEVEL).sum())
        return EvaluationResult(self.metadata, metrics, tables)

    def _summarize_region(self, fold_records: list[Any]) -> dict[str, float]:
        records = {WorkItem(FOLD, index): record for index, record in enumerate(fold_records)}
        metrics, _ = summarize_records(self.design, records)
        return {name: metrics[name] for name in _REGION_METRICS if name in metrics}
