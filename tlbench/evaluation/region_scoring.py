"""Score a batch of regions as a sweep would score each by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlbench.datasets.regions import RegionBatch
from tlbench.evaluation.closed_form import count_correct, group_folds_by_visible_rows
from tlbench.evaluation.cross_validation import FOLD, CrossValidation, WorkItem, score_records
from tlbench.evaluation.features import prepare_rows
from tlbench.evaluation.nested import Tuner
from tlbench.methods.rows import Rows
from tlbench.metrics.base import Predictions
from tlbench.metrics.classification import ACCURACY
from tlbench.model_selection.folds import Fold
from tlbench.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class RegionScoring:
    """The `Work` of a batch of regions. The rows' features are the batch's `columns`.

    A record has the regions' `scores`, their `null_scores` (regions, permutations), or both. A constant region scores
    NaN.

    Attributes
    ----------
    validation : CrossValidation
    batch : Batch
    is_detailed : bool
        If true, the record also has each region's `folds`. If false, `null_scores` has only the maxima over regions.
    closed_form_labels : (1 + permutations, n) or None
        For the closed form, which computes the permutations together with the folds.
    permutations : range
    """

    validation: CrossValidation
    batch: RegionBatch
    is_detailed: bool
    closed_form_labels: Array | None
    permutations: range

    @property
    def tuner(self) -> Tuner:
        return self.validation.tuner

    def run(self, item: WorkItem, rows: Rows) -> dict[str, Any]:
        """Return the batch's record."""
        validation = self.validation
        folds = validation.build_folds()
        is_varying = np.ptp(rows.X, axis=0) > 0
        all_regions = self.batch.split_regions()
        scored_indices = [index for index, features in enumerate(all_regions) if is_varying[features].any()]
        regions = [all_regions[index] for index in scored_indices]
        region_rows = (
            prepare_rows(rows, rows.X[:, features], np.arange(len(rows)), self.tuner) for features in regions
        )

        record: dict[str, Any] = {}
        if item.kind == FOLD and self.is_detailed:
            record["folds"] = [self._evaluate_folds(region, folds) for region in region_rows]
        if self.closed_form_labels is not None:
            counts = count_correct(validation, self.closed_form_labels, rows, regions)
            values = counts / sum(fold.test.sum() for fold in folds)
        elif "folds" in record:
            values = np.array([score_records(records, validation.y) for records in record["folds"]])
        else:
            labellings = [validation.permute_labels(index, rows) for index in self.permutations]
            labellings = labellings or [(validation.y, folds)]
            values = np.array([[self._score(region, *labelling) for labelling in labellings] for region in region_rows])

        labelling_count = len(self.permutations) + (1 if item.kind == FOLD else 0)
        scores = np.full((len(all_regions), labelling_count), np.nan)
        scores[scored_indices] = values.reshape(len(regions), labelling_count)
        if item.kind == FOLD:
            record["scores"] = scores[:, 0].tolist()
            scores = scores[:, 1:]
        record["null_scores"] = (scores if self.is_detailed else np.fmax.reduce(scores, keepdims=True)).tolist()
        return record

    def _evaluate_folds(self, rows: Rows, folds: Sequence[Fold]) -> list[Any]:
        validation = self.validation
        return [
            {**self.tuner.evaluate_fold(rows, validation.y, fold, index, validation.nuisance), "trials": []}
            for index, fold in enumerate(folds)
        ]

    def _score(self, rows: Rows, y: Array, folds: Sequence[Fold]) -> float:
        tuner = self.tuner
        nuisance = self.validation.nuisance
        if tuner.needs_search or nuisance.detached:
            return self.validation.score_folds(rows, y, folds)
        # With nothing to search, the folds are fitted in one batch, as the inner splits of a search are.
        parameters = tuner.space.find_fixed_parameters(tuner.pipeline)
        assert parameters is not None
        labels = []
        decisions = []
        for group in group_folds_by_visible_rows(folds):
            visible_mask = group[0].transductive_mask
            fit_rows, _ = nuisance.split_rows(rows, visible_mask, group[0].train, np.zeros_like(visible_mask))
            train = np.array([fold.train[visible_mask] for fold in group])
            test = np.array([fold.test[visible_mask] for fold in group])
            test_indices = np.flatnonzero(test.any(axis=0))
            (values,) = tuner.pipeline.compute_decisions(fit_rows, y[visible_mask], train, [parameters], test_indices)
            decisions.append(values[test[:, test_indices]])
            labels.append(y[visible_mask][test.nonzero()[1]])
        return float(ACCURACY.score(np.concatenate(labels), Predictions.from_decisions(np.concatenate(decisions))))
