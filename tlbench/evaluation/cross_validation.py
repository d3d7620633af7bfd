"""Cross-validation as independent work items: folds, folds on noise, and permutations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tlbench.evaluation.nested import FoldRecord, Tuner
from tlbench.exceptions import FitError
from tlbench.methods.rows import Rows
from tlbench.metrics.base import Predictions
from tlbench.metrics.classification import ACCURACY
from tlbench.model_selection.folds import Fold, FoldGenerator
from tlbench.model_selection.layout import Nuisance
from tlbench.model_selection.permutation import LabelShuffler
from tlbench.utils.arrays import Array

FOLD = "fold"
NOISE = "noise"
PERMUTATION = "permutation"
_SHUFFLE_STREAM = 0x5EED
_MAX_SHUFFLE_ATTEMPTS = 1000


class WorkItem(NamedTuple):
    """The smallest piece of work that is scheduled, retried and checkpointed."""

    kind: str
    number: int


class Work(Protocol):
    """What a worker needs, besides the rows, to compute the record of a work item."""

    @property
    def tuner(self) -> Tuner: ...

    def run(self, item: WorkItem, rows: Rows) -> Any: ...


def score_records(records: Sequence[FoldRecord], y: Array) -> float:
    """Score the predictions of all rows that these folds tested."""
    test_indices = np.concatenate([record["test_indices"] for record in records])
    decisions = np.concatenate([record["decisions"] for record in records])
    return float(ACCURACY.score(y[test_indices], Predictions.from_decisions(decisions)))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The `Work` of a sweep. It holds no features, which the sweeps of a task share."""

    tuner: Tuner
    y: Array
    fold_generator: FoldGenerator
    nuisance: Nuisance
    shuffler: LabelShuffler | None

    def run(self, item: WorkItem, rows: Rows) -> Any:
        """Return a fold's record, or the score of the whole sweep under one permutation."""
        if item.kind == PERMUTATION:
            return self.score_folds(rows, *self.permute_labels(item.number, rows))
        fold = self.fold_generator.build_fold(self.y, item.number)
        record = self.tuner.evaluate_fold(rows, self.y, fold, item.number, self.nuisance, also_alone=item.kind == FOLD)
        return record if item.kind == FOLD else {**record, "trials": []}

    def build_folds(self) -> list[Fold]:
        """Return every outer fold for the true labels."""
        return [self.fold_generator.build_fold(self.y, index) for index in range(len(self.fold_generator))]

    def score_folds(self, rows: Rows, y: Array, folds: Sequence[Fold]) -> float:
        """Evaluate all `folds` with the labels `y`, and return their joint score."""
        records = [
            self.tuner.evaluate_fold(rows, y, fold, index, self.nuisance, also_alone=False)
            for index, fold in enumerate(folds)
        ]
        return score_records(records, y)

    def permute_labels(self, permutation_index: int, rows: Rows) -> tuple[Array, list[Fold]]:
        """Return shuffled labels with their own folds, each of which has every class in its training set."""
        assert self.shuffler
        rng = np.random.default_rng([self.fold_generator.seed, _SHUFFLE_STREAM, permutation_index])
        visible_mask = rows.is_target | (not self.tuner.pipeline.method.target_only)
        for _ in range(_MAX_SHUFFLE_ATTEMPTS):
            order = self.shuffler.draw_source_indices(len(self.y), rng)
            y = self.y[order]
            fold_generator = self.fold_generator
            if self.shuffler.preserves_counts and fold_generator.protocol.holds_out_rows and not fold_generator.strata:
                # Move each row's fold with its label. How folds divide subjects affects the score, and must be the
                # same for true and shuffled labels, or a favourable seed would pass for an effect.
                fold_generator = fold_generator.permute_units(order)
            folds = [fold_generator.build_fold(y, index) for index in range(len(fold_generator))]
            class_counts = (fold.count_classes(y, visible_mask, inner=self.tuner.needs_search) for fold in folds)
            if all(fold.test.any() for fold in folds) and all(counts.all() for counts in class_counts):
                return y, folds
        raise FitError("A class is too rare to stay in every training set when labels are shuffled.")
