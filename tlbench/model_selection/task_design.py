"""The design of one task: its rows, targets, protocol, folds, nuisance columns and auxiliary inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tlbench.config import EvaluationSettings
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.design import StudyDesign
from tlbench.datasets.task import Task
from tlbench.exceptions import InputError
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.rows import Rows
from tlbench.model_selection.auxiliary import AuxiliaryData, AuxiliaryInput
from tlbench.model_selection.dependence import adapt_to_dependence
from tlbench.model_selection.duplicates import find_duplicate_groups
from tlbench.model_selection.filtered_duplicates import add_filtered_duplicates
from tlbench.model_selection.fold_factory import build_fold_generator
from tlbench.model_selection.folds import FoldGenerator, ParentSplits
from tlbench.model_selection.holdout import HoldoutPlan
from tlbench.model_selection.layout import Nuisance, build_layout
from tlbench.model_selection.nuisance_selection import extend_nuisance, select_nuisance
from tlbench.model_selection.permutation import LabelShuffler, build_plan_shuffler
from tlbench.model_selection.protocol_resolution import AUTO, ROW_UNIT, ResolvedProtocol, resolve_protocol
from tlbench.model_selection.protocols import SOURCE_ONLY_PROTOCOLS
from tlbench.model_selection.reference import Reference
from tlbench.model_selection.strata import MatchedStrata, find_matched_strata
from tlbench.model_selection.task_rows import select_task_rows
from tlbench.utils.arrays import Array


class TaskDesign:
    """Everything about the evaluation of a task that does not depend on the method.

    Parameters
    ----------
    data : Dataset
    task : Task
    settings : EvaluationSettings
    reference : Reference, optional
    auxiliary_data : iterable of AuxiliaryData
        Side input of further kinds.

    Attributes
    ----------
    index : (n,)
        The indices of the task's rows in `data`. All other arrays are over these rows.
    targets : Targets
    y : (n,)
        The class codes of `targets`, with -1 on unlabelled rows, as pipelines take them.
    is_target : (n,) boolean
        True on the rows of the target experiment.
    study_design : StudyDesign
    protocol : ResolvedProtocol
    auxiliary_inputs : dict
        Kind → AuxiliaryInput.
    nuisance : Nuisance
    layout : Rows
        The rows without features.
    """

    def __init__(
        self,
        data: Dataset,
        task: Task,
        settings: EvaluationSettings,
        reference: Reference | None = None,
        auxiliary_data: Iterable[AuxiliaryData] = (),
    ) -> None:
        self.data = data
        self.task = task
        self.settings = settings
        self.reference = reference

        self.row_indices, targets, self.class_note = select_task_rows(data.samples, task)
        self.targets = targets.select_positive_class(settings.positive, str(task))
        self.y = self.targets.codes
        self.samples = data.samples.iloc[self.row_indices]
        self.is_target = (self.samples["experiment"] == task.target).to_numpy()
        self.study_design = StudyDesign(self.samples, data.covariates)

        plan = HoldoutPlan(self.study_design, self.targets, self.is_target, self._resolve_protocol())
        self._plan = adapt_to_dependence(plan, data, self.row_indices)
        self.protocol = self._plan.protocol
        self._parent = self._build_parent()
        if self._parent:
            self._plan = self._parent._plan.take(np.isin(self._parent.row_indices, self.row_indices), self.targets)
            self.protocol = self._parent.protocol
        self.study_design = self._plan.study_design
        self.unit = self._plan.unit

        # A task that reuses a parent's folds is compared with it, so both use the same auxiliary parts.
        row_indices = (self._parent or self).row_indices
        sources = [reference, *auxiliary_data] if reference else auxiliary_data
        self.auxiliary_inputs = {
            source.kind: AuxiliaryInput(source, source.select_parts(row_indices)) for source in sources
        }
        self.nuisance = select_nuisance(self._plan, self._strata)
        self.layout = build_layout(self.study_design, self.study_design.columns, self.is_target, self.nuisance)

    def _resolve_protocol(self) -> ResolvedProtocol:
        requested = self.settings.protocol
        if requested in SOURCE_ONLY_PROTOCOLS and not self.task.sources:
            if self.task.is_only_experiment:
                raise InputError(f"The {requested} protocol needs a source experiment with labels.")
            requested = AUTO  # The task is on the diagonal of a train × test matrix.
        return resolve_protocol(requested, self.settings.group_by, self.study_design, self.targets, self.is_target)

    def _build_parent(self) -> "TaskDesign | None":
        """Build the design of `settings.folds_of`, whose protocol must hide every label that this task's would."""
        if not self.settings.folds_of:
            return None
        parent = TaskDesign(self.data, self.data.task(self.settings.folds_of), replace(self.settings, folds_of=None))
        problem = f"{self.task} cannot take the folds of {parent.task}"
        if parent.task.target != self.task.target or not set(self.task.sources) <= set(parent.task.sources):
            raise InputError(f"{problem}: it must have the same target, and no further source.")
        if self.protocol.masks_all_source_subjects and not parent.protocol.masks_all_source_subjects:
            raise InputError(f"{problem}: {self.protocol.reason}.")
        return parent

    @cached_property
    def _strata(self) -> MatchedStrata:
        if self._parent:
            return self._parent._strata.take(np.isin(self._parent.row_indices, self.row_indices))
        return find_matched_strata(self._plan)

    @cached_property
    def fold_generator(self) -> FoldGenerator:
        """The generator of the task's folds."""
        parent_splits = None
        if self._parent:
            row_mask = np.isin(self._parent.row_indices, self.row_indices)
            parent_splits = ParentSplits(self._parent.fold_generator, self._parent.targets, row_mask)
        duplicate_group = find_duplicate_groups(self.data.X, self.row_indices)
        duplicate_group = add_filtered_duplicates(
            duplicate_group, self.data.X, self.row_indices, self.study_design, self.is_target
        )
        return build_fold_generator(
            self._plan, self._strata, self.nuisance, duplicate_group, self.settings, parent_splits
        )

    @cached_property
    def shuffler(self) -> LabelShuffler:
        """The generator of label permutations."""
        return build_plan_shuffler(self._plan)

    @cached_property
    def fingerprint(self) -> str:
        """The fingerprint of the dataset."""
        return self.data.fingerprint()

    @property
    def classes(self) -> list[str]:
        return list(self.targets.classes)

    @property
    def sign(self) -> int:
        return self.targets.sign

    @property
    def confounds(self) -> list[str]:
        return self.study_design.confounds

    @cached_property
    def unit_names(self) -> Array:
        """(n,) the held-out unit of each row, as text."""
        if self.protocol.unit == ROW_UNIT:
            return self.row_indices.astype(str)
        return self.study_design.get_group_names(self.protocol.unit)

    @property
    def target_unit_count(self) -> int:
        """The number of units that have a labelled row in the target."""
        return self._plan.scored_unit_count

    def get_layout(self, columns: Sequence[str]) -> Rows:
        """Return the layout with the design `columns` that a pipeline requests."""
        if self.layout.design.keys() >= set(columns):
            return self.layout
        return replace(self.layout, design={**self.study_design.get_columns(columns), **self.layout.design})

    def get_nuisance(self, columns: Sequence[str]) -> Nuisance:
        """Return the nuisance columns for a pipeline that requests the design `columns`."""
        return extend_nuisance(self.nuisance, self._plan, self._strata, columns)

    @property
    def reference_studies(self) -> tuple[str, ...]:
        """The studies of the reference that this task uses."""
        return self.auxiliary_inputs[Reference.kind].parts if self.reference else ()

    def get_reference(self, pipeline: Pipeline) -> Reference | None:
        """Return the reference, if there is one and the pipeline uses it."""
        return self.reference if pipeline.uses_reference else None

    def compute_noise(self, pipeline: Pipeline) -> Array | None:
        """Return the reference's noise (rank, features), if there is one and the pipeline uses it."""
        return self.auxiliary_inputs[Reference.kind].compute_array() if self.get_reference(pipeline) else None
