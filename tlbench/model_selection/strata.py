"""The groups of rows, such as sites, in which the classes are matched by design."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlbench.model_selection.balance import is_continuous, is_matched, is_matched_across_experiments
from tlbench.model_selection.holdout import HoldoutPlan
from tlbench.solvers.groups import combine_codes, encode_one_hot, is_constant_within
from tlbench.utils.arrays import Array


class MatchedStrata(NamedTuple):
    """The groups whose training rows must have the class proportions of their experiment."""

    codes: Array
    """(n,) the stratum of each row."""
    order: Array
    """(n,) the order in which units are paired within a stratum."""
    secondary_columns: Array
    """(n, r) the matched columns that do not define strata, centred. Folds keep them as balanced as possible."""

    def take(self, row_mask: Array) -> "MatchedStrata":
        """Return the strata of the rows in `row_mask` (n,), with consecutive codes."""
        return MatchedStrata(
            combine_codes(self.codes[row_mask]), self.order[row_mask], self.secondary_columns[row_mask]
        )


def find_matched_strata(plan: HoldoutPlan) -> MatchedStrata:
    """Find the confounds in which the classes are matched, and the strata that they define.

    The strata subdivide the experiments or, if the held-out unit divides subjects, the experiment × subject cells.
    Unlabelled rows form one further stratum.
    """
    columns = plan.study_design.columns
    is_labelled = plan.targets.is_labelled
    parent_groups = plan.experiment
    if "subject" in columns and plan.protocol.name.uses_target_labels:
        subject = columns["subject"]
        if not is_constant_within(subject[plan.is_target], plan.unit[plan.is_target]):
            parent_groups = combine_codes(plan.experiment, subject)
    confounds = [columns[name][is_labelled] for name in plan.study_design.confounds]
    labelled_strata = _match_columns(
        confounds, plan.targets.labelled_strata, plan.unit[is_labelled], parent_groups[is_labelled]
    )

    row_count = len(is_labelled)
    codes = np.full(row_count, labelled_strata.codes.max() + 1)
    codes[is_labelled] = labelled_strata.codes
    order = np.zeros(row_count, int)
    order[is_labelled] = labelled_strata.order
    secondary_columns = np.zeros((row_count, labelled_strata.secondary_columns.shape[1]))
    secondary_columns[is_labelled] = labelled_strata.secondary_columns
    return MatchedStrata(codes, order, secondary_columns)


def find_pooled_strata(plan: HoldoutPlan) -> Array | None:
    """Return (n,) the groups of the confounds that are matched only over sources and target together, if any is."""
    design = plan.study_design
    is_labelled = plan.targets.is_labelled
    y = plan.targets.labelled_strata
    strata = None
    for name in design.confounds:
        column = design.columns[name]
        if is_continuous(column):
            continue
        groups = combine_codes(column) if strata is None else combine_codes(strata, column)
        if is_matched_across_experiments(
            groups[is_labelled], y, plan.experiment[is_labelled], plan.is_target[is_labelled]
        ):
            strata = groups
    return strata


def _match_columns(columns: Sequence[Array], y: Array, unit: Array, parent_groups: Array) -> MatchedStrata:
    """Subdivide `parent_groups` by as many of the matched categorical `columns` as are matched jointly."""
    strata = parent_groups
    secondary_columns = []
    for column in columns:
        if not is_matched(column, y, unit, parent_groups):
            continue
        if not is_continuous(column) and is_matched(combine_codes(strata, column), y, unit, parent_groups):
            strata = combine_codes(strata, column)
        else:
            secondary_columns.append(column)
    secondary_columns.sort(key=is_continuous)
    order = combine_codes(np.zeros(len(y), int), *secondary_columns)
    matrix = np.hstack([np.empty((len(y), 0)), *map(_encode_column, secondary_columns)])
    return MatchedStrata(combine_codes(strata), order, matrix - matrix.mean(axis=0))


def _encode_column(column: Array) -> Array:
    if is_continuous(column):
        return column[:, None] / (column.std() or 1)
    return encode_one_hot(column)
