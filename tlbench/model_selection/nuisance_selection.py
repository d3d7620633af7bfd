"""Selection of the design columns that methods may remove, and of those that folds unbalance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tlbench.datasets.design import CELL
from tlbench.model_selection.balance import (
    NEVER_HELD_OUT,
    are_groups_balanced,
    can_holdout_unbalance,
    has_one_label_per_group,
    is_continuous,
)
from tlbench.model_selection.holdout import HoldoutPlan
from tlbench.model_selection.layout import Nuisance
from tlbench.model_selection.strata import MatchedStrata
from tlbench.solvers.groups import combine_codes, is_constant_within
from tlbench.utils.arrays import Array


def select_nuisance(plan: HoldoutPlan, strata: MatchedStrata) -> Nuisance:
    """Select the nuisance columns among the experiment, the subject and the declared covariates."""
    design = plan.study_design
    columns = design.columns
    covariates = ["site" if name == design.site_column else name for name in design.covariates]
    removable_columns = ["experiment"]
    for name in ("subject", *covariates):
        if name in columns and name not in removable_columns and not _determines_label(plan, columns[name]):
            removable_columns.append(name)
    cell_columns = design.cell_columns
    if _determines_label(plan, combine_codes(*(columns[name] for name in cell_columns))):
        cell_columns = ["experiment"]
    # One unbalanced confound detaches all: its effect on the training rows would reach test rows through the rest.
    has_unbalanced_confound = any(_is_unbalanced(plan, strata, columns[name]) for name in design.confounds)
    return Nuisance(removable_columns, cell_columns, design.confounds if has_unbalanced_confound else [])


def extend_nuisance(nuisance: Nuisance, plan: HoldoutPlan, strata: MatchedStrata, columns: Sequence[str]) -> Nuisance:
    """Detach the `columns` that a pipeline requests, with all confounds, if folds unbalance any of these."""
    design = plan.study_design
    values = design.get_columns(columns)
    # Subjects and cells are either held out entirely or kept balanced.
    extra_columns = [name for name in columns if name not in ("experiment", "subject", CELL, *design.confounds)]
    if not extra_columns:
        return nuisance
    if nuisance.detached or any(_is_unbalanced(plan, strata, values[name]) for name in extra_columns):
        return replace(nuisance, detached=[*design.confounds, *extra_columns])
    return nuisance


def _determines_label(plan: HoldoutPlan, column: Array) -> bool:
    if is_continuous(column):
        return False
    return has_one_label_per_group(column[plan.targets.is_labelled], plan.targets.labelled_strata)


def _is_unbalanced(plan: HoldoutPlan, strata: MatchedStrata, column: Array) -> bool:
    """Return whether the labels that a fold leaves in the groups of `column` could reveal the held-out labels."""
    is_labelled = plan.targets.is_labelled
    if plan.protocol.is_literal:
        return False
    if not plan.is_scored.any():
        return is_continuous(column) or bool(np.isin(column[plan.is_target], column[is_labelled]).any())
    if plan.protocol.name.holds_out_entire_target:
        held_out_units = np.where(plan.is_target, 0, NEVER_HELD_OUT)
    elif not is_continuous(column) and _is_balanced_by_strata(plan, strata, column):
        return False
    else:
        held_out_units = np.where(plan.is_target, plan.unit, NEVER_HELD_OUT)
    return can_holdout_unbalance(
        column[is_labelled], plan.targets.labelled_strata, plan.experiment[is_labelled], held_out_units[is_labelled]
    )


def _is_balanced_by_strata(plan: HoldoutPlan, strata: MatchedStrata, column: Array) -> bool:
    """Return whether the groups of `column` are unions of strata that folds trim, or that need no trimming."""
    is_labelled = plan.targets.is_labelled
    stratum = strata.codes[is_labelled]
    experiment = plan.experiment[is_labelled]
    groups = column[is_labelled]
    if not is_constant_within(stratum, groups):
        return False
    return is_constant_within(groups, experiment) or are_groups_balanced(
        stratum, plan.targets.labelled_strata, experiment
    )
