"""Permutation of labels among the rows that are exchangeable under the null hypothesis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from tlbench.datasets.design import StudyDesign
from tlbench.datasets.samples import DESIGN_COLUMNS
from tlbench.datasets.targets import Targets
from tlbench.model_selection.balance import compute_class_residuals, has_one_label_per_group, is_continuous, is_matched
from tlbench.model_selection.holdout import HoldoutPlan
from tlbench.model_selection.protocol_resolution import ROW_UNIT
from tlbench.model_selection.serial_dependence import BLOCK_UNIT
from tlbench.model_selection.undeclared_columns import is_cluster_column
from tlbench.solvers.groups import (
    build_contingency_table,
    combine_codes,
    is_constant_within,
    split_indices_by_group,
    sum_by_group,
)
from tlbench.utils.arrays import Array

_MIN_SEGMENT_ARRANGEMENTS = 1000
# The smallest number of units with similar continuous confounds that exchange labels. More would weaken a confound.
_MIN_NEIGHBORHOOD_SIZE = 2


@dataclass(frozen=True, eq=False)
class LabelShuffler:
    """A restricted permutation: the labelled rows form units of one label each, which are permuted within blocks."""

    row_indices: Array
    """The labelled rows, sorted by block and then by unit."""
    unit_sizes: Array
    """(units,) the number of rows in each unit."""
    unit_blocks: Array
    """(units,) the block of each unit."""
    preserves_counts: bool
    """True if a unit moves with its length, as a segment of volumes does; false if it only takes another's label."""
    description: str

    @property
    def _unit_starts(self) -> Array:
        """(units,) the offset in `row_indices` of each unit's first row."""
        return np.cumsum(self.unit_sizes) - self.unit_sizes

    def draw_source_indices(self, row_count: int, rng: np.random.Generator) -> Array:
        """Draw a permutation, and return (row_count,) the index of the row whose label each row gets."""
        unit_order = np.lexsort((rng.random(len(self.unit_blocks)), self.unit_blocks))
        starts = self._unit_starts
        source_starts = starts[unit_order]
        source_sizes = self.unit_sizes[unit_order]
        positions = np.arange(len(self.row_indices))
        if self.preserves_counts:
            destination_starts = np.cumsum(source_sizes) - source_sizes
            source_positions = positions + np.repeat(source_starts - destination_starts, source_sizes)
        else:
            # A unit takes another's labels row by row, so that a mislabelled row moves with its unit.
            offsets = (positions - np.repeat(starts, self.unit_sizes)) % np.repeat(source_sizes, self.unit_sizes)
            source_positions = np.repeat(source_starts, self.unit_sizes) + offsets
        source_indices = np.arange(row_count)
        source_indices[self.row_indices] = self.row_indices[source_positions]
        return source_indices

    def restrict_to_groups(self, groups: Array, y: Array) -> "LabelShuffler | None":
        """Return a shuffler that permutes units only within `groups` (n,).

        Return None if `groups` divide a unit, or would leave fewer than half of the exchangeable units.
        """
        unit = np.repeat(np.arange(len(self.unit_sizes)), self.unit_sizes)
        if not is_constant_within(unit, groups[self.row_indices]):
            return None
        first_rows = self.row_indices[self._unit_starts]
        blocks = combine_codes(self.unit_blocks, groups[first_rows])
        unit_labels = y[first_rows]
        if 2 * _count_minority_units(blocks, unit_labels) < _count_minority_units(self.unit_blocks, unit_labels):
            return None
        unit_order = np.argsort(blocks, kind="stable")
        return replace(
            self,
            row_indices=self.row_indices[np.argsort(blocks[unit], kind="stable")],
            unit_sizes=self.unit_sizes[unit_order],
            unit_blocks=blocks[unit_order],
        )


def _count_minority_units(blocks: Array, unit_labels: Array) -> int:
    """Count the units outside the majority class of their block, which measures how much a permutation can change."""
    counts = build_contingency_table(blocks, unit_labels)
    return (counts.sum(axis=1) - counts.max(axis=1)).sum()


class _Exchangeability(NamedTuple):
    """The units that are permuted and the blocks within which they are, as codes of the labelled rows."""

    unit: Array
    block: Array
    preserves_counts: bool
    description: str


def build_plan_shuffler(plan: HoldoutPlan) -> LabelShuffler:
    """Build the shuffler of a task, which respects the groups that are held out together."""
    design = plan.study_design
    if plan.protocol.unit == BLOCK_UNIT:
        return build_shuffler(design.with_column("run", _convert_blocks_to_runs(plan)), plan.targets)
    cluster = plan.cluster
    is_known_unit = plan.protocol.unit in (ROW_UNIT, *DESIGN_COLUMNS, design.site_column, *design.covariates)
    if cluster is None and not is_known_unit:
        cluster = plan.unit
    return build_shuffler(design, plan.targets, cluster)


def _convert_blocks_to_runs(plan: HoldoutPlan) -> Array:
    """Return (n,) the target's contiguous blocks as runs, and source runs that the same kind of permutation moves."""
    y = plan.targets.strata
    source_runs = np.zeros(len(y), int)
    if has_one_label_per_group(plan.unit[plan.is_scored], y[plan.is_scored]):
        # Whole runs are permuted, so each must have one label and about the length of a block.
        block_length = np.count_nonzero(plan.is_scored) // plan.scored_unit_count
        source_runs = combine_codes(np.arange(len(y)) // block_length, y)
    return np.where(plan.is_target, plan.unit, source_runs)


def build_shuffler(study_design: StudyDesign, targets: Targets, cluster: Array | None = None) -> LabelShuffler:
    """Build the shuffler of a task's labelled rows. Unlabelled rows stay unlabelled.

    Permutations preserve the association of the classes with the confounds, so these cannot make a test significant.
    The same holds for `cluster` (n,), the codes of groups such as families.
    """
    design = study_design.take(targets.is_labelled)
    y = targets.labelled_strata
    exchangeability = _find_exchangeable_units(design, y)
    if cluster is not None:
        exchangeability = _respect_clusters(exchangeability, cluster[targets.is_labelled], y)
    unit, base_block, preserves_counts, description = exchangeability

    confounds = {name: study_design.columns[name][targets.is_labelled] for name in study_design.confounds}
    block = _subdivide_blocks(base_block, unit, confounds)
    if is_constant_within(block, y):
        # No label could move, as when sessions have one condition each, in counterbalanced order.
        # Only the columns that are associated with the label need to be preserved.
        experiment = design.get_group_codes("experiment")
        confounds = {
            name: column
            for name, column in confounds.items()
            if not is_matched(column, y, design.cell_codes, experiment)
        }
        block = _subdivide_blocks(base_block, unit, confounds)
    if confounds:
        description += f", among those alike in {' and '.join(confounds)}"

    order = np.lexsort((unit, block))
    unit_starts = np.flatnonzero(np.diff(unit[order], prepend=-1))
    row_indices = np.flatnonzero(targets.is_labelled)[order]
    unit_sizes = np.diff(unit_starts, append=len(order))
    return LabelShuffler(row_indices, unit_sizes, block[order][unit_starts], preserves_counts, description)


def _find_exchangeable_units(design: StudyDesign, y: Array) -> _Exchangeability:
    """Choose the largest unit that has one label: the subject, the cell, the run, a segment of rows, or the row."""
    experiment = design.get_group_codes("experiment")
    cell = design.cell_codes
    run = design.get_group_codes("run") if "run" in design else cell
    if "subject" in design:
        subject = design.get_group_codes("subject")
        if has_one_label_per_group(subject, y):
            participation = build_contingency_table(subject, experiment) > 0
            cohort = np.unique(participation, axis=0, return_inverse=True)[1].ravel()[subject]
            return _Exchangeability(subject, cohort, False, "between whole subjects who did the same experiments")
    if has_one_label_per_group(cell, y):
        return _Exchangeability(cell, experiment, False, "between whole subjects within each experiment")
    if has_one_label_per_group(run, y):
        return _Exchangeability(run, cell, False, "between whole runs within each experiment × subject")

    description = "within each " + " × ".join(name for name in ("experiment", "subject", "run") if name in design)
    order = np.argsort(run, kind="stable")
    is_segment_start = (np.diff(y[order], prepend=-1) != 0) | (np.diff(run[order], prepend=-1) != 0)
    segment_counts = build_contingency_table(run[order][is_segment_start], y[order][is_segment_start])
    log_arrangement_count = gammaln(segment_counts.sum(axis=1) + 1).sum() - gammaln(segment_counts + 1).sum()
    # Without runs, a few long segments indicate a table sorted by label, not a time series.
    is_sorted_table = "run" not in design and log_arrangement_count < np.log(_MIN_SEGMENT_ARRANGEMENTS)
    if is_segment_start.all() or is_sorted_table:
        return _Exchangeability(np.arange(len(y)), run, True, description)
    segment = np.empty(len(y), int)
    segment[order] = np.cumsum(is_segment_start)
    return _Exchangeability(segment, run, True, f"{description}, consecutive rows of one label moving together")


def _respect_clusters(exchangeability: _Exchangeability, cluster: Array, y: Array) -> _Exchangeability:
    """Permute whole clusters if they are many and their labels agree, and otherwise permute within each cluster."""
    unit, block, preserves_counts, description = exchangeability
    if is_constant_within(block, cluster):
        return exchangeability
    parts = combine_codes(unit, cluster)
    residuals = compute_class_residuals(y, block)
    cluster_imbalance = (sum_by_group(combine_codes(cluster), residuals) ** 2).sum()
    do_labels_agree = cluster_imbalance > (sum_by_group(parts, residuals) ** 2).sum()
    if has_one_label_per_group(cluster, y) or (do_labels_agree and is_cluster_column(cluster, parts)):
        # A cluster that spans several blocks is exchanged with those that span the same ones.
        membership = build_contingency_table(cluster, block) > 0
        cohort = np.unique(membership, axis=0, return_inverse=True)[1].ravel()[combine_codes(cluster)]
        return _Exchangeability(cluster, cohort, False, "between whole groups of dependent rows")
    return _Exchangeability(
        parts, combine_codes(block, cluster), preserves_counts, f"{description}, within groups of dependent rows"
    )


def _subdivide_blocks(block: Array, unit: Array, confounds: Mapping[str, Array]) -> Array:
    """Divide the blocks into sets of units that agree in the categorical confounds and are close in the continuous.

    A block is bisected along its most variable continuous confound until it is too small to divide.
    """
    unit = combine_codes(unit)
    first_rows = np.unique(unit, return_index=True)[1]
    unit_columns = [column[first_rows] for column in confounds.values()]
    categorical_columns = [column for column in unit_columns if not is_continuous(column)]
    continuous_columns = [column / (column.std() or 1) for column in unit_columns if is_continuous(column)]
    unit_blocks = combine_codes(block[first_rows], *categorical_columns)
    pending_blocks = split_indices_by_group(unit_blocks)
    block_count = 0
    while pending_blocks:
        members = pending_blocks.pop()
        values = max((column[members] for column in continuous_columns), key=np.std, default=None)
        if values is not None and np.ptp(values) > 0 and len(members) >= 2 * _MIN_NEIGHBORHOOD_SIZE:
            even_midpoint = len(members) // 4 * 2
            pending_blocks += np.split(members[np.argsort(values, kind="stable")], [even_midpoint])
        else:
            unit_blocks[members] = block_count
            block_count += 1
    return unit_blocks[unit]
