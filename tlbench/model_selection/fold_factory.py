"""Selection and assembly of the splitters and the leakage guard that a task needs."""

import numpy as np

from tlbench.config import EvaluationSettings
from tlbench.model_selection.balance import are_groups_balanced, find_uneven_rows
from tlbench.model_selection.folds import FoldGenerator, ParentSplits
from tlbench.model_selection.group_splitters import (
    InnerSplitter,
    MatchedGroupKFold,
    MatchedGroupSplits,
    OuterSplitter,
    ShuffledGroupKFold,
    ShuffledGroupSplits,
    SingleFold,
    TrainingSubsampler,
    UnitMatcher,
    UnitSampler,
)
from tlbench.model_selection.holdout import HoldoutPlan
from tlbench.model_selection.layout import Nuisance
from tlbench.model_selection.leakage_guard import LeakageGuard
from tlbench.model_selection.strata import MatchedStrata, find_pooled_strata
from tlbench.model_selection.trimming import find_trainable_rows
from tlbench.solvers.groups import combine_codes
from tlbench.utils.arrays import Array

# Up to this fraction of an experiment's rows, uneven cells are treated as missing data and not as the design.
_MAX_UNEVEN_FRACTION = 0.2


def build_fold_generator(
    plan: HoldoutPlan,
    strata: MatchedStrata,
    nuisance: Nuisance,
    duplicate_group: Array,
    settings: EvaluationSettings,
    parent: ParentSplits | None = None,
) -> FoldGenerator:
    """Assemble the generator of a task's folds.

    Parameters
    ----------
    plan : HoldoutPlan
    strata : MatchedStrata
        They are used only if a fold could unbalance them.
    nuisance : Nuisance
        Defines the cells.
    duplicate_group : (n,)
        Codes that are equal for duplicate rows.
    settings : EvaluationSettings
    parent : ParentSplits, optional
        The folds to reuse.
    """
    uneven_cell = _number_uneven_cells(plan, nuisance)
    if parent:
        needs_matching = parent.generator.strata is not None
    else:
        needs_matching = _needs_matching(plan, strata, uneven_cell, duplicate_group)
    guard = LeakageGuard(
        unit=plan.unit,
        subject=plan.study_design.get_group_codes("subject") if "subject" in plan.study_design else plan.unit,
        experiment=plan.experiment,
        duplicate_group=duplicate_group,
        is_masked_source=_find_masked_source_rows(plan),
        uneven_cell=uneven_cell,
        strata=strata if needs_matching else None,
        seed=settings.seed,
        sequence=np.flatnonzero(plan.is_scored) if plan.gap else None,
        gap=plan.gap,
        pooled_strata=find_pooled_strata(plan) if needs_matching else None,
    )
    # Where dropping surplus labels balances every unit, stratifying by them would let a missing map alter the folds.
    sampler = UnitSampler(stratify=needs_matching or not uneven_cell.any())
    matcher = UnitMatcher(strata, plan.experiment) if needs_matching else None
    outer_splitter = (
        parent.generator.outer_splitter if parent else _build_outer_splitter(plan, sampler, matcher, settings)
    )
    subsampler = TrainingSubsampler(sampler, settings.target_groups, settings.seed) if settings.target_groups else None
    return FoldGenerator(
        protocol=plan.protocol.name,
        is_target=plan.is_target,
        unit=plan.unit,
        trains_on_target=plan.protocol.name.uses_target_labels and settings.target_groups != 0,
        outer_splitter=outer_splitter,
        inner_splitter=_build_inner_splitter(sampler, matcher, settings.seed),
        guard=guard,
        repeat_count=settings.repeats,
        inner_split_count=settings.inner_splits,
        subsampler=subsampler,
        parent=parent,
    )


def _build_outer_splitter(
    plan: HoldoutPlan, sampler: UnitSampler, matcher: UnitMatcher | None, settings: EvaluationSettings
) -> OuterSplitter:
    if plan.protocol.name.holds_out_entire_target:
        return SingleFold()
    if settings.folds == "all":
        return ShuffledGroupKFold(sampler, plan.scored_unit_count, settings.seed)
    fold_count = int(settings.folds)
    if matcher is None:
        return ShuffledGroupKFold(sampler, fold_count, settings.seed)
    if plan.is_scored.any():
        # The number of sets does not depend on the random generator.
        sets = matcher.find_sets(plan.targets, plan.unit, plan.is_scored, np.random.default_rng(0))
        fold_count = max(min(fold_count, int(sets.max()) + 1), 2)
    return MatchedGroupKFold(matcher, fold_count, settings.seed)


def _build_inner_splitter(sampler: UnitSampler, matcher: UnitMatcher | None, seed: int) -> InnerSplitter:
    if matcher is None:
        return ShuffledGroupSplits(sampler, seed)
    return MatchedGroupSplits(matcher, seed)


def _needs_matching(plan: HoldoutPlan, strata: MatchedStrata, uneven_cell: Array, duplicate_group: Array) -> bool:
    """Return whether folds must be matched and trimmed.

    If every unit has the class proportions of its experiment and no row has a duplicate, so does any training set.
    """
    if plan.protocol.is_literal:
        return False
    has_duplicates = duplicate_group.max() + 1 < len(duplicate_group)
    if has_duplicates or plan.gap:
        return True
    is_trainable = find_trainable_rows(plan.targets, uneven_cell, plan.experiment)
    unit_strata = combine_codes(plan.unit[is_trainable], strata.codes[is_trainable])
    return not are_groups_balanced(unit_strata, plan.targets.strata[is_trainable], plan.experiment[is_trainable])


def _number_uneven_cells(plan: HoldoutPlan, nuisance: Nuisance) -> Array:
    """Return (n,) numbers from 1 on the labelled rows of uneven cells, where these are few, and 0 elsewhere."""
    is_labelled = plan.targets.is_labelled
    is_uneven = np.zeros(len(is_labelled), bool)
    if "subject" not in nuisance.cell or plan.protocol.is_literal:
        return is_uneven.astype(int)
    experiment = plan.experiment
    cell = combine_codes(plan.study_design.get_group_names(*nuisance.cell))
    is_uneven[is_labelled] = find_uneven_rows(cell[is_labelled], experiment[is_labelled], plan.targets.labelled_strata)
    uneven_fractions = np.bincount(experiment, is_uneven) / np.maximum(np.bincount(experiment, is_labelled), 1)
    return np.where(is_uneven & (uneven_fractions[experiment] <= _MAX_UNEVEN_FRACTION), cell + 1, 0)


def _find_masked_source_rows(plan: HoldoutPlan) -> Array:
    """Return a mask of the source rows whose labels are hidden while their subject is held out."""
    masked_subjects = plan.protocol.masked_source_subjects
    if masked_subjects is None:
        return ~plan.is_target
    if not masked_subjects:
        return np.zeros_like(plan.is_target)
    return ~plan.is_target & np.isin(plan.study_design.columns["subject"], list(masked_subjects))
