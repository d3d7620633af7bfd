"""One method on one task: its work items, and how their records become a result."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

from tlbench.evaluation.cross_validation import FOLD, NOISE, PERMUTATION, CrossValidation, Work, WorkItem
from tlbench.evaluation.features import build_task_rows
from tlbench.evaluation.metadata import build_metadata
from tlbench.evaluation.nested import Tuner
from tlbench.evaluation.result import SWEEP, EvaluationMetadata, EvaluationResult
from tlbench.evaluation.scoring import summarize_records
from tlbench.methods.rows import Rows
from tlbench.model_selection.task_design import TaskDesign


class RowsKey(NamedTuple):
    """Identifies the rows of a work item."""

    source: Hashable
    """The data and the task. Items arrive source by source, so only one source's rows are worth caching."""
    variant: Hashable = None


@dataclass(frozen=True, eq=False)
class SweepSpec:
    """A checked evaluation of one method on one task, ready to run."""

    design: TaskDesign
    tuner: Tuner
    data_fingerprint: str
    kind: str = SWEEP

    queue_depth: ClassVar[int] = 16
    """Items to keep queued for each worker thread: enough to cover the driver's preparation and logging."""
    uses_all_features: ClassVar[bool] = True
    """False if a worker receives only some of the features at a time."""

    @property
    def name(self) -> str:
        return f"{self.tuner.pipeline.name} {self.design.task}"

    @property
    def progress_unit(self) -> str:
        """What `count_steps` counts."""
        return "fold"

    @cached_property
    def metadata(self) -> EvaluationMetadata:
        return build_metadata(self.kind, self.design, self.tuner, self.data_fingerprint, {})

    @property
    def cross_validation(self) -> CrossValidation:
        design = self.design
        shuffler = design.shuffler if design.settings.permutations else None
        return CrossValidation(
            self.tuner, design.y, design.fold_generator, design.get_nuisance(self.tuner.columns), shuffler
        )

    @cached_property
    def items(self) -> list[WorkItem]:
        fold_count = len(self.design.fold_generator)
        counts = {
            FOLD: fold_count,
            PERMUTATION: self.design.settings.permutations,
            NOISE: fold_count if self.design.protocol.is_literal else 0,
        }
        return [WorkItem(kind, number) for kind, count in counts.items() for number in range(count)]

    def count_steps(self, items: Iterable[WorkItem]) -> int:
        """Count the folds that `items` evaluate."""
        return sum(len(self.design.fold_generator) if item.kind == PERMUTATION else 1 for item in items)

    def group_items(self, items: Iterable[WorkItem]) -> list[list[WorkItem]]:
        """Group the items that have the same work and the same rows."""
        return [list(group) for _, group in groupby(items, key=lambda item: item.kind)]

    def build_work(self, item: WorkItem) -> Work:
        return self.cross_validation

    def build_rows(self, item: WorkItem) -> Rows:
        return build_task_rows(self.design, self.tuner, noise=item.kind == NOISE)

    def get_rows_key(self, item: WorkItem) -> RowsKey:
        design = self.design
        tuner = self.tuner
        columns = tuple(design.get_layout(tuner.columns).design)
        variant = tuner.pipeline.inner_products, design.get_reference(tuner.pipeline), columns, item.kind == NOISE
        return RowsKey((self.data_fingerprint, design.task), variant)

    def describe_item(self, item: WorkItem) -> str:
        """Name the part of the evaluation that `item` belongs to, for an error message."""
        return str(self.design.task)

    def build_result(self, records: Mapping[WorkItem, Any]) -> EvaluationResult:
        """Summarise the records of all items."""
        return EvaluationResult(self.metadata, *summarize_records(self.design, records))
