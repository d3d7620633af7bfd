"""Adaptation of a protocol to dependence between rows that the declared design does not describe."""

from dataclasses import replace

import numpy as np

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.feature_columns import NOT_CHOSEN
from tlbench.exceptions import InputError, format_list
from tlbench.model_selection.balance import is_continuous
from tlbench.model_selection.components import merge_groups
from tlbench.model_selection.holdout import HoldoutPlan
from tlbench.model_selection.protocol_resolution import ROW_UNIT, ResolvedProtocol
from tlbench.model_selection.protocols import Protocol
from tlbench.model_selection.serial_dependence import BLOCK_UNIT, find_contiguous_blocks
from tlbench.model_selection.undeclared_columns import ColumnScreen, make_confound_error
from tlbench.solvers.groups import combine_codes, is_constant_within
from tlbench.utils.arrays import Array


def adapt_to_dependence(plan: HoldoutPlan, data: Dataset, row_indices: Array) -> HoldoutPlan:
    """Return a plan under which undeclared columns and the order of rows reveal no held-out label.

    `row_indices` (n,) are the rows of `plan` in `data`.

    Raises
    ------
    InputError
        If a column may be a confound, or if the protocol cannot separate the dependent rows.
    """
    measurements = [name for name, reason in data.left_out.items() if reason == NOT_CHOSEN]
    screen = ColumnScreen(data.X, row_indices, plan.study_design, plan.targets, plan.is_target)
    findings = screen.screen_columns(plan.protocol.unit, measurements)
    if findings.confounds:
        error = make_confound_error(data.name, findings.confounds)
        raise error.to_python_error({}) if data.is_in_memory else error
    if plan.protocol.is_literal:
        return plan
    if findings.sessions and not plan.protocol.masks_all_source_subjects:
        cause = f"a subject's rows with the same {format_list(findings.sessions)} share their class and their noise"
        plan = replace(plan, protocol=_mask_sources(plan.protocol, cause))
    if findings.clusters:
        plan = _hold_out_clusters(plan, findings.clusters)
    if plan.protocol.unit == ROW_UNIT and not plan.protocol.name.holds_out_entire_target:
        plan = _hold_out_blocks(plan, data.X, row_indices)
    return plan


def _mask_sources(protocol: ResolvedProtocol, cause: str) -> ResolvedProtocol:
    """Hide the source labels of every held-out unit."""
    if protocol.name.holds_out_entire_target:
        raise InputError(f"In this design, {cause}, so source labels reveal target labels. Use --protocol cross.")
    name = Protocol.NEW_SUBJECT if protocol.name is Protocol.SUBJECT else protocol.name
    reason = f"{cause}, so their source labels are hidden too"
    return protocol._replace(name=name, reason=reason, masked_source_subjects=None)


def _hold_out_clusters(plan: HoldoutPlan, clusters: dict[str, Array]) -> HoldoutPlan:
    """Merge the units that share a value of one of `clusters`, a mapping of column → (n,) codes."""
    cause = f"rows with the same {format_list(clusters)} resemble each other and their labels are related"
    cluster = merge_groups(*clusters.values())
    protocol = plan.protocol
    if np.isin(cluster[plan.is_scored], cluster[~plan.is_target & plan.targets.is_labelled]).any():
        protocol = _mask_sources(protocol, cause)
    unit = merge_groups(plan.unit, cluster)
    if is_constant_within(unit, plan.unit):
        return replace(plan, protocol=protocol, cluster=cluster)
    unit_name = f"{'/'.join(clusters)} group"
    protocol = protocol._replace(
        name=_get_grouped_protocol(protocol.name), unit=unit_name, reason=f"{cause}, so they are held out together"
    )
    return replace(
        plan, study_design=plan.study_design.with_column(unit_name, unit), protocol=protocol, cluster=cluster
    )


def _get_grouped_protocol(name: Protocol) -> Protocol:
    return Protocol.RUN if name is Protocol.SAMPLE else name


def _hold_out_blocks(plan: HoldoutPlan, X: Array, row_indices: Array) -> HoldoutPlan:
    """Hold out contiguous blocks of the target if its consecutive rows are correlated."""
    design = plan.study_design
    is_scored = plan.is_scored
    categorical_columns = [design.columns[name] for name in design.confounds if not is_continuous(design.columns[name])]
    strata = combine_codes(plan.experiment, *categorical_columns)
    blocks = find_contiguous_blocks(X, row_indices[is_scored], plan.targets.strata[is_scored], strata[is_scored])
    if blocks is None:
        return plan
    unit = blocks.codes.max() + 1 + np.arange(len(is_scored))
    unit[is_scored] = blocks.codes
    reason = (
        f"consecutive rows are correlated within a class (r = {blocks.autocorrelation:.2f}), so contiguous blocks are "
        f"held out, with a gap of {blocks.gap} on each side"
    )
    protocol = plan.protocol._replace(name=_get_grouped_protocol(plan.protocol.name), unit=BLOCK_UNIT, reason=reason)
    return replace(plan, study_design=design.with_column(BLOCK_UNIT, unit), protocol=protocol, gap=blocks.gap)
