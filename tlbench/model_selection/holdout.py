"""The description of a task's rows from which its strata, nuisance columns and folds are derived."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tlbench.datasets.design import StudyDesign
from tlbench.datasets.targets import Targets
from tlbench.model_selection.protocol_resolution import ROW_UNIT, ResolvedProtocol
from tlbench.solvers.groups import combine_codes
from tlbench.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class HoldoutPlan:
    """A task's rows, with the protocol that says which of them are held out together."""

    study_design: StudyDesign
    targets: Targets
    is_target: Array
    """(n,) true on the rows of the target experiment."""
    protocol: ResolvedProtocol
    cluster: Array | None = None
    """(n,) the groups, such as families, whose labels and features were found to be dependent."""
    gap: int = 0
    """The number of labelled target rows on each side of a test row that are not trained on."""

    def take(self, row_mask: Array, targets: Targets) -> "HoldoutPlan":
        """Return the plan of the rows in `row_mask` (n,), which have `targets`."""
        study_design = StudyDesign(self.study_design.samples[row_mask], self.study_design.covariates)
        cluster = None if self.cluster is None else self.cluster[row_mask]
        return HoldoutPlan(study_design, targets, self.is_target[row_mask], self.protocol, cluster, self.gap)

    @cached_property
    def unit(self) -> Array:
        """(n,) the code of each row's held-out unit."""
        if self.protocol.unit == ROW_UNIT:
            return np.arange(len(self.targets))
        return self.study_design.get_group_codes(self.protocol.unit)

    @cached_property
    def experiment(self) -> Array:
        """(n,) experiment codes in lexicographic order of the names, on which the numbering of strata depends."""
        return combine_codes(self.study_design.columns["experiment"])

    @property
    def is_scored(self) -> Array:
        """(n,) true on the labelled rows of the target."""
        return self.is_target & self.targets.is_labelled

    @property
    def scored_unit_count(self) -> int:
        """The number of units that have a labelled row in the target."""
        return len(np.unique(self.unit[self.is_scored]))
