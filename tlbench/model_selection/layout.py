"""Conversion of a study design to the `Rows` that pipelines get."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tlbench.datasets.design import CELL, StudyDesign
from tlbench.methods.rows import Rows
from tlbench.model_selection.balance import is_continuous
from tlbench.solvers.groups import encode_sparse_one_hot, stack_columns, to_dense
from tlbench.utils.arrays import Array

_UNLABELLED_GROUP = "(unlabelled)"


@dataclass(frozen=True)
class Nuisance:
    """The design columns whose effect methods may remove from the features.

    The field names are keys in model files.
    """

    columns: Sequence[str]
    """The columns in `rows.covariates`. The label is not constant within the groups of any of them."""
    cell: Sequence[str]
    """The columns whose groups are the cells."""
    detached: Sequence[str] = ()
    """The columns that folds unbalance. A fit does not see their values on unlabelled rows, which therefore share no
    statistic with labelled rows. Held-out rows are then transformed like new rows, with their true values."""
    smallest_group: int = 2
    """The minimum size of an encoded group. Constraining the mean of a single row would fix its decision value."""

    def build_matrix(self, design: Mapping[str, Array], fit_mask: Array, is_labelled: Array) -> Any:
        """Encode the columns as (n, r), dense or sparse, for a fit on the rows in `fit_mask` (n,)."""
        blocks = []
        for name in self.columns:
            block = self._encode_column(design[name], fit_mask)
            if name in self.detached and is_labelled.any():
                block = to_dense(block)
                # A group without labelled rows is held out entirely, and keeps its indicator.
                has_labelled_rows = block[is_labelled].any(axis=0)
                labelled_means = block[is_labelled].mean(axis=0)
                block[np.ix_(fit_mask & ~is_labelled, has_labelled_rows)] = labelled_means[has_labelled_rows]
            blocks.append(block)
        return stack_columns(blocks)

    def _encode_column(self, values: Array, fit_mask: Array) -> Any:
        """Standardise a continuous column on the rows in `fit_mask`, or one-hot encode a categorical one."""
        if is_continuous(values):
            return ((values - values[fit_mask].mean()) / (values[fit_mask].std() or 1))[:, None]
        groups, codes = np.unique(values, return_inverse=True)
        is_encoded = np.bincount(codes[fit_mask], minlength=len(groups)) >= self.smallest_group
        column_indices = np.where(is_encoded, is_encoded.cumsum() - 1, -1)
        return encode_sparse_one_hot(column_indices[codes], is_encoded.sum())

    def split_rows(self, rows: Rows, fit_mask: Array, is_labelled: Array, new_mask: Array) -> tuple[Rows, Rows]:
        """Return the rows to fit on, with the detached columns masked, and the new rows to apply the fit to."""
        if fit_mask.all() and not self.detached:
            return rows, rows.take(new_mask)
        cache_key = ("labelled", is_labelled.tobytes() if self.detached else b"")
        rows = rows.after(cache_key, nuisance=self.build_matrix(rows.design, fit_mask, is_labelled))
        masked_design = dict(rows.design)
        for name in self.detached:
            if name in rows.design:
                masked_design[name] = _mask_unlabelled_values(rows.design[name], is_labelled)
        return rows.after("masked", design=masked_design).part(fit_mask), rows.take(new_mask)


def _mask_unlabelled_values(values: Array, is_labelled: Array) -> Array:
    """Replace the values of unlabelled rows by a constant, except in groups that have no labelled row."""
    if is_continuous(values):
        return np.where(is_labelled, values, values[is_labelled].mean())
    return np.where(is_labelled | ~np.isin(values, values[is_labelled]), values, _UNLABELLED_GROUP)


def build_layout(study_design: StudyDesign, columns: Mapping[str, Array], is_target: Array, nuisance: Nuisance) -> Rows:
    """Build the Rows, without features, that a fit on all rows gets. `columns` become `rows.design`."""
    row_count = len(study_design)
    design = {**columns, CELL: study_design.get_group_names(*nuisance.cell)}
    all_rows = np.ones(row_count, bool)
    return Rows(
        X=np.empty((row_count, 0)),
        is_target=is_target,
        experiment=study_design.get_group_codes("experiment"),
        subject=study_design.get_group_codes("subject") if "subject" in study_design else np.zeros(row_count, int),
        nuisance=nuisance.build_matrix(design, all_rows, all_rows),
        n_features=0,
        design=design,
        confounds=tuple(study_design.confounds),
    )


def attach_features(layout: Rows, X: Array, noise: Array | None = None) -> Rows:
    """Return `layout` with the features `X` (n, d). They stay in single precision only if d > n."""
    if X.shape[1] <= len(X):
        X = X.astype(float, copy=False)
    return replace(layout, X=X, n_features=X.shape[1], noise=noise)


def extract_design_columns(
    samples: pd.DataFrame, covariates: Mapping[str, str], extra_columns: Collection[str] = ()
) -> dict[str, Array]:
    """Return `StudyDesign.get_columns` of a sample table."""
    return StudyDesign(samples, covariates).get_columns(extra_columns)


def find_confounds(samples: pd.DataFrame, covariates: Mapping[str, str]) -> list[str]:
    """Return `StudyDesign.confounds` of a sample table."""
    return StudyDesign(samples, covariates).confounds


def build_layout_from_samples(
    samples: pd.DataFrame, columns: Mapping[str, Array], is_target: Array, nuisance: Nuisance, confounds: Sequence[str]
) -> Rows:
    """Return `build_layout` of a sample table."""
    return replace(build_layout(StudyDesign(samples), columns, is_target, nuisance), confounds=tuple(confounds))
