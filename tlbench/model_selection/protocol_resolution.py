"""Resolution of the requested protocol against the design of the data: what is held out, and what is hidden."""

from typing import NamedTuple

import numpy as np

from tlbench.datasets.design import StudyDesign
from tlbench.datasets.targets import Targets
from tlbench.exceptions import InputError, format_list
from tlbench.model_selection.balance import (
    NEVER_HELD_OUT,
    compute_identity_gain,
    find_uneven_rows,
    has_one_label_per_group,
)
from tlbench.model_selection.protocols import Protocol
from tlbench.solvers.groups import is_constant_within
from tlbench.utils.arrays import Array

AUTO = "auto"
ROW_UNIT = "sample"
"""The unit of a protocol that holds out single rows."""

# Limits on the accuracy that recognising a subject may gain. Among few rows of a subject, chance alone gains more.
_MAX_GAIN_ACROSS_EXPERIMENTS = 0.05
_MAX_GAIN_WITHIN_SUBJECT = 0.15


class ResolvedProtocol(NamedTuple):
    """A protocol, with the choices that depend on the data."""

    name: Protocol
    unit: str
    """The column whose groups are held out, or ROW_UNIT."""
    reason: str
    """The explanation that is shown to the user."""
    masked_source_subjects: frozenset[str] | None = frozenset()
    """The subjects whose source labels are hidden while they are held out. None stands for every subject."""
    is_literal: bool = False
    """Whether this is the paper's protocol, requested by name. Only this one lets noise score above chance."""
    note: str = ""

    @property
    def masks_all_source_subjects(self) -> bool:
        """Whether the source labels of every held-out subject are hidden."""
        return self.masked_source_subjects is None


def resolve_protocol(
    requested: str, group_by: str, study_design: StudyDesign, targets: Targets, is_target: Array
) -> ResolvedProtocol:
    """Resolve a requested protocol for a task.

    Parameters
    ----------
    requested : str
        The value of a Protocol, or "auto".
    group_by : str
        The column whose groups are to be held out.
    study_design : StudyDesign
    targets : Targets
    is_target : (n,) boolean
        True on the rows of the target experiment.

    Returns
    -------
    ResolvedProtocol

    Raises
    ------
    InputError
        If recognising a subject would be enough to score above chance.
    """
    design = study_design.take(targets.is_labelled)
    is_target = is_target[targets.is_labelled]
    y = targets.labelled_strata

    if requested == Protocol.CROSS:
        unit, _ = _choose_unit(design.take(is_target) if is_target.any() else design, group_by)
        reason = "methods train on the sources alone, without the held-out subjects"
        return ResolvedProtocol(Protocol.CROSS, unit, reason, masked_source_subjects=None)
    if requested == Protocol.SAMPLE:
        reason = "stratified samples are held out, as asked"
        protocol = ResolvedProtocol(Protocol.SAMPLE, ROW_UNIT, reason, is_literal=True)
    elif requested == Protocol.UNSUPERVISED:
        if is_target.all():
            raise InputError("The unsupervised protocol needs a source experiment with labels.")
        unit, _ = _choose_unit(design.take(~is_target), group_by)
        reason = "every target label is held out; the search validates on source rows"
        protocol = ResolvedProtocol(Protocol.UNSUPERVISED, unit, reason)
    else:
        protocol = _resolve_grouped_protocol(requested, group_by, design, y, is_target)

    if "subject" not in design or not is_target.any():
        return protocol
    _check_subject_leakage(protocol, design, y, is_target)
    if protocol.masks_all_source_subjects or protocol.is_literal:
        return protocol
    return _handle_counterbalancing(protocol, design, y, is_target)


def _choose_unit(design: StudyDesign, group_by: str) -> tuple[str, str]:
    """Return the unit to hold out and, if it differs from `group_by`, the start of a sentence that says why."""
    if group_by != "subject" or design.has_multiple_groups("subject"):
        return group_by, ""
    cause = "the target has one subject" if "subject" in design else "the data names no subjects"
    if design.has_multiple_groups("run"):
        return "run", f"{cause}, so "
    return ROW_UNIT, f"{cause} and no runs, so "


def _resolve_grouped_protocol(
    requested: str, group_by: str, design: StudyDesign, y: Array, is_target: Array
) -> ResolvedProtocol:
    """Resolve "auto", "subject" or "new-subject"."""
    unit, reason_prefix = _choose_unit(design.take(is_target), group_by)
    if unit == ROW_UNIT:
        return ResolvedProtocol(Protocol.SAMPLE, unit, f"{reason_prefix}stratified samples are held out")
    reason = f"{reason_prefix}whole {unit}s are held out, as asked"
    if requested == Protocol.NEW_SUBJECT:
        return ResolvedProtocol(Protocol.NEW_SUBJECT, unit, reason, masked_source_subjects=None)

    is_uneven = find_uneven_rows(design.cell_codes, design.get_group_codes("experiment"), y)
    is_target_mostly_uneven = is_uneven[is_target].sum() > is_target.sum() / 2
    if requested == AUTO and unit != "run" and is_target_mostly_uneven:
        cause = "class proportions differ between experiment × subject cells"
        if has_one_label_per_group(design.cell_codes, y):
            cause = "each subject has one label"
        reason = f"{cause}, so no label of a held-out {unit} is trained on"
        return ResolvedProtocol(Protocol.NEW_SUBJECT, unit, reason, masked_source_subjects=None)

    masked_subjects, note = _find_uneven_subjects(design, is_uneven, is_target)
    if unit == "run":
        return ResolvedProtocol(
            Protocol.RUN, unit, f"{reason_prefix}whole runs are held out", masked_subjects, note=note
        )
    if requested == AUTO:
        cells = "most experiment × subject cells have" if is_uneven.any() else "every experiment × subject cell has"
        reason = f"{cells} the same class proportions, so held-out {unit}s keep their source labels"
    return ResolvedProtocol(Protocol.SUBJECT, unit, reason, masked_subjects, note=note)


def _find_uneven_subjects(design: StudyDesign, is_uneven: Array, is_target: Array) -> tuple[frozenset[str], str]:
    """Return the subjects that are uneven in both the target and a source, and a note on all uneven cells.

    The source labels of such a subject could reveal their target labels.
    """
    if "subject" not in design or not is_uneven.any():
        return frozenset(), ""
    subjects = design.get_group_names("subject")
    masked_subjects = frozenset(subjects[is_uneven & is_target]) & frozenset(subjects[is_uneven & ~is_target])
    uneven_cells = dict.fromkeys(zip(subjects[is_uneven], design.samples["experiment"][is_uneven]))
    cell_names = [f"subject {subject} in {experiment}" for subject, experiment in uneven_cells]
    note = f"The classes are uneven for {format_list(cell_names)}."
    if masked_subjects:
        note += f" While held out, {format_list(sorted(masked_subjects))} have their source labels hidden too."
    return masked_subjects, note


def _compute_source_gain(subjects: Array, y: Array, is_target: Array, context: Array | None = None) -> float:
    """Compute the accuracy on the target that a subject's source labels gain, read directly or reversed."""
    held_out_units = np.where(is_target, 0, NEVER_HELD_OUT)
    return max(
        compute_identity_gain(subjects, y, held_out_units, context),
        compute_identity_gain(subjects, y, held_out_units, context, reverse=True),
    )


def _check_subject_leakage(protocol: ResolvedProtocol, design: StudyDesign, y: Array, is_target: Array) -> None:
    """Raise an InputError if recognising a subject is enough to predict their held-out labels."""
    subjects = design.get_group_codes("subject")
    has_subject_level_label = has_one_label_per_group(subjects, y)
    cause = "Most of a subject's rows have the same label"
    if has_subject_level_label:
        cause = "Each subject has a single label (as with patients and controls)"
    if protocol.name.holds_out_entire_target:
        if _compute_source_gain(subjects, y, is_target) > _MAX_GAIN_ACROSS_EXPERIMENTS:
            raise InputError(f"{cause}, so their source labels reveal their target labels. Use --protocol cross.")
        return
    units = np.arange(len(y)) if protocol.unit == ROW_UNIT else design.get_group_codes(protocol.unit)
    if protocol.is_literal or not is_constant_within(subjects[is_target], units[is_target]):
        if compute_identity_gain(subjects, y, np.where(is_target, units, NEVER_HELD_OUT)) > _MAX_GAIN_WITHIN_SUBJECT:
            fix = "--protocol auto" if protocol.is_literal else "--group-by subject"
            raise InputError(f"{cause}, so their other {protocol.unit}s reveal it. Use {fix}.")
    elif protocol.name is Protocol.SUBJECT and protocol.masked_source_subjects and has_subject_level_label:
        raise InputError(f"{cause}, so a held-out subject's source labels reveal it. Use --protocol new-subject.")


def _handle_counterbalancing(
    protocol: ResolvedProtocol, design: StudyDesign, y: Array, is_target: Array
) -> ResolvedProtocol:
    """Hide the source labels of held-out subjects if each subject has the same order of conditions everywhere.

    In such a design, subject and session determine the label. A protocol that cannot hide them is rejected.
    """
    subjects = design.get_group_codes("subject")
    categorical_covariates = [name for name, kind in design.covariates.items() if kind == "categorical"]
    for column in design.samples.columns.intersection(["session", "run", *categorical_covariates]):
        context = design.get_value_codes(column)
        if is_constant_within(subjects, context):
            continue
        gain = _compute_source_gain(subjects, y, is_target, context)
        cause = f"a subject's source labels reveal which {column} had which class"
        if protocol.name.holds_out_entire_target:
            if gain > _MAX_GAIN_WITHIN_SUBJECT:
                raise InputError(f"In this design, {cause}. Use --protocol cross.")
        elif gain > _MAX_GAIN_ACROSS_EXPERIMENTS:
            name = Protocol.NEW_SUBJECT if protocol.name is Protocol.SUBJECT else protocol.name
            return protocol._replace(name=name, reason=f"{cause}, so they are hidden too", masked_source_subjects=None)
    return protocol
