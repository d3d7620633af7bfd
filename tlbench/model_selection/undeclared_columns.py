"""Detection of sample columns without a role that would let a method predict the label, whatever their names.

A column matters if it is associated with the label, and if rows that share its value resemble each other within a
class. Both are tested beyond the experiment and the known confounds.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.column_contents import is_integer_valued
from tlbench.datasets.design import StudyDesign
from tlbench.datasets.samples import DESIGN_COLUMNS
from tlbench.datasets.targets import Targets
from tlbench.exceptions import format_list
from tlbench.model_selection.balance import compute_class_residuals, is_continuous
from tlbench.model_selection.resemblance import (
    compute_grouping_p_value,
    compute_residuals,
    sample_features,
    scale_to_unit_norm,
)
from tlbench.solvers.groups import center_within_groups, combine_codes, compute_group_means, is_constant_within
from tlbench.utils.arrays import Array

_SIGNIFICANCE_LEVEL = 0.005
_MIN_CLUSTER_COUNT = 10  # Fewer groups are too few to be the units of folds and intervals.
_MAX_MEAN_CLUSTER_SIZE = 12  # in independent units; larger groups are confounds, as sites are
_MAX_CATEGORY_CODES = 6  # A numeric column with more values may be a quantity.
_QUANTILE_COUNT = 4
_MAX_TESTED_VECTORS = 2000


class ColumnFindings(NamedTuple):
    """The undeclared columns that matter, by remedy."""

    clusters: dict[str, Array]
    """Column → (n,) codes of many small groups of units, such as families, which must be held out together."""
    sessions: list[str]
    """The columns, such as the scan day, that link a subject's target rows to source rows of the same class."""
    confounds: dict[str, str]
    """Column → "categorical" or "continuous". Only the user knows whether it is a confound or a result of the label."""


def is_cluster_column(groups: Array, unit: Array) -> bool:
    """Return whether `groups` (n,) are many small unions of the groups of `unit` (n,)."""
    group_count = len(np.unique(groups))
    is_small = len(np.unique(unit)) <= _MAX_MEAN_CLUSTER_SIZE * group_count
    return group_count >= _MIN_CLUSTER_COUNT and is_small and is_constant_within(unit, groups)


def make_confound_error(source: str, confounds: dict[str, str]) -> AmbiguousInputError:
    """Build the one question about all `confounds`, a mapping of column → kind."""
    names = format_list(confounds, len(confounds))
    return AmbiguousInputError(
        f"{source}: the label is associated with {names}, and rows with similar values resemble each other within a "
        "class, so a method could score without any effect of the label. Choose one option for each column.",
        {
            "If it is a confound, such as a scanner": [("covariate", f"{n}={kind}") for n, kind in confounds.items()],
            "If it says nothing about the design, such as a symptom": [("column", f"ignore={n}") for n in confounds],
        },
    )


class ColumnScreen:
    """The tests of a task's undeclared columns.

    Parameters
    ----------
    X : (rows, d)
    row_indices : (n,)
        The task's rows in `X`.
    study_design : StudyDesign
    targets : Targets
    is_target : (n,) boolean
    """

    def __init__(
        self, X: Array, row_indices: Array, study_design: StudyDesign, targets: Targets, is_target: Array
    ) -> None:
        self._X = X
        self._study_design = study_design
        self._is_labelled = targets.is_labelled
        self._row_indices = row_indices[targets.is_labelled]
        self._is_target = is_target[targets.is_labelled]
        self._y = targets.labelled_strata

    def screen_columns(self, group_by: str, measurements: Collection[str]) -> ColumnFindings:
        """Test every column without a role.

        The column `group_by` is held out, and so is no confound. `measurements` are not tested as quantities.
        """
        design = self._study_design
        findings = ColumnFindings({}, [], {})
        if not len(self._y):
            return findings
        for name in design.samples.columns.difference(["label", "experiment", "subject", "study"], sort=False):
            has_role = name in (*DESIGN_COLUMNS, "path", group_by, design.site_column, *design.covariates)
            quantity = self._parse_quantity(name)
            is_examined = not has_role and (quantity is None or name not in measurements)
            if is_examined and quantity is not None and self._is_continuous_confound(quantity):
                findings.confounds[name] = "continuous"
                continue
            if quantity is not None and not is_integer_valued(quantity[np.isfinite(quantity)]):
                continue  # Fractional values are equal only by coincidence.
            all_codes = self._encode_column(name)
            codes = all_codes[self._is_labelled]
            if self._links_sessions(codes):
                findings.sessions.append(name)
            if not has_role and is_cluster_column(codes, self._unit):
                if self._has_effect(codes, signs=(1, -1)):
                    findings.clusters[name] = all_codes
            elif is_examined and self._is_categorical_confound(codes, is_quantity=quantity is not None):
                findings.confounds[name] = "categorical"
        return findings

    def _encode_column(self, name: str) -> Array:
        """Return (n,) codes of the column's values. Rows without a value share a code only within their unit."""
        codes = self._study_design.get_value_codes(name)
        return np.where(codes >= 0, codes, codes.max() + 1 + self._all_units)

    def _parse_quantity(self, name: str) -> Array | None:
        """Return the labelled rows' values, with NaN where empty, if they are too many numbers to be categories."""
        cells = self._study_design.samples[name][self._is_labelled]
        values = pd.to_numeric(cells, errors="coerce").astype(float)
        filled_count = (cells.notna() & cells.ne("")).sum()
        is_quantity = values.nunique() > _MAX_CATEGORY_CODES and values.count() > filled_count / 2
        return values.to_numpy() if is_quantity else None

    @cached_property
    def _all_units(self) -> Array:
        """(n,) the groups that are assumed independent: subjects, or else runs, or else rows."""
        for name in ("subject", "run"):
            if self._study_design.has_multiple_groups(name):
                return self._study_design.get_group_codes(name)
        return np.arange(len(self._study_design))

    @cached_property
    def _unit(self) -> Array:
        return self._all_units[self._is_labelled]

    @cached_property
    def _experiment(self) -> Array:
        return self._study_design.get_group_codes("experiment")[self._is_labelled]

    @cached_property
    def _confounds(self) -> list[Array]:
        return [self._study_design.columns[name][self._is_labelled] for name in self._study_design.confounds]

    @cached_property
    def _strata(self) -> Array:
        return combine_codes(self._experiment, *(column for column in self._confounds if not is_continuous(column)))

    @cached_property
    def _label_residuals(self) -> Array:
        return self._regress_out_covariates(compute_class_residuals(self._y, self._strata), self._strata)

    @cached_property
    def _feature_residuals(self) -> Array:
        groups = combine_codes(self._strata, self._y)
        residuals = compute_residuals(sample_features(self._X, self._row_indices), groups)
        return self._regress_out_covariates(residuals, groups)

    def _regress_out_covariates(self, values: Array, groups: Array) -> Array:
        """Remove the linear effects of the continuous covariates from `values`, which are centred within `groups`."""
        columns = [column for column in self._confounds if is_continuous(column)]
        if not columns:
            return values
        predictors = compute_residuals(np.column_stack(columns), groups)
        return values - predictors @ np.linalg.lstsq(predictors, values, rcond=None)[0]

    def _is_between_units(self, codes: Array) -> bool:
        """Return whether most units have a single value of `codes`."""
        first_rows = np.unique(combine_codes(self._unit, codes), return_index=True)[1]
        value_counts = np.unique(self._unit[first_rows], return_counts=True)[1]
        return bool(np.mean(value_counts == 1) > 0.5)

    def _is_continuous_confound(self, quantity: Array) -> bool:
        """Test the quantiles of an attribute of the units, such as age.

        The resemblance is tested between distinct values, so that a numeric family id does not pass for a quantity.
        """
        is_known = np.isfinite(quantity)
        value_codes = np.where(is_known, combine_codes(np.nan_to_num(quantity)), -1 - self._unit)
        if not self._is_between_units(value_codes):
            return False
        edges = np.quantile(quantity[is_known], np.arange(1, _QUANTILE_COUNT) / _QUANTILE_COUNT)
        bins = np.where(is_known, np.searchsorted(edges, quantity), -1 - self._unit)
        if not self._is_grouped(self._label_residuals, bins, self._unit, self._strata):
            return False
        return self._is_grouped(self._feature_residuals, bins, value_codes, self._strata, normalize=True)

    def _is_categorical_confound(self, codes: Array, *, is_quantity: bool) -> bool:
        """Test the groups of `codes` within each experiment. A quantity that varies within units is a response."""
        if is_quantity and not self._is_between_units(codes):
            return False
        return self._has_effect(combine_codes(self._experiment, codes))

    def _has_effect(self, groups: Array, signs: Collection[int] = (1,)) -> bool:
        """Return whether both the labels and the features of different units depend on `groups`."""
        unit = self._unit
        is_between_units = self._is_between_units(groups)
        blocks = self._strata if is_between_units else combine_codes(self._strata, unit)
        if not any(self._is_grouped(self._label_residuals, groups, unit, blocks, sign=sign) for sign in signs):
            return False
        return self._is_grouped(self._feature_residuals, groups, unit, blocks, normalize=True)

    def _links_sessions(self, codes: Array) -> bool:
        """Return whether a subject's source and target rows with the same code share their class and their noise."""
        if "subject" not in self._study_design or self._is_target.all() or not self._is_target.any():
            return False
        subject = self._study_design.get_group_codes("subject")[self._is_labelled]
        session = combine_codes(subject, codes)
        cell = combine_codes(subject, self._is_target)
        is_shared = np.isin(session, session[self._is_target]) & np.isin(session, session[~self._is_target])
        if not is_shared.any() or is_constant_within(cell, session):
            return False
        if not self._is_grouped(compute_class_residuals(self._y, cell), session, self._is_target, cell):
            return False
        residuals = center_within_groups(cell, self._feature_residuals)
        return self._is_grouped(residuals, session, self._is_target, cell, normalize=True)

    @staticmethod
    def _is_grouped(
        values: Array, groups: Array, unit: Array, blocks: Array, *, sign: int = 1, normalize: bool = False
    ) -> bool:
        """Average `values` over each unit's rows in a group, and test whether the averages depend on the group."""
        parts = combine_codes(groups, unit)
        first_rows = np.unique(parts, return_index=True)[1]
        part_groups = combine_codes(groups[first_rows])
        if np.bincount(part_groups).max() == 1 or not part_groups.any():
            return False
        keep_mask = _subsample_parts(part_groups, combine_codes(unit[first_rows]))
        vectors = compute_group_means(parts, values)[keep_mask]
        if normalize:
            vectors = scale_to_unit_norm(vectors)
        p_value = compute_grouping_p_value(vectors, part_groups[keep_mask], blocks[first_rows][keep_mask], sign=sign)
        return p_value <= _SIGNIFICANCE_LEVEL


def _subsample_parts(groups: Array, unit: Array) -> Array:
    """Return a mask of about _MAX_TESTED_VECTORS entries. It keeps small groups whole, or else units."""
    codes = groups if groups.max() >= _MAX_TESTED_VECTORS / _MAX_MEAN_CLUSTER_SIZE else unit
    keep_mask = np.random.default_rng(0).random(codes.max() + 1) < _MAX_TESTED_VECTORS / len(codes)
    keep_mask[0] = True
    return keep_mask[codes]
