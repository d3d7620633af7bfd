"""Summaries of a dataset's columns and subjects, for `tlbench inspect`."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.samples import DEFAULT_EXPERIMENT, DESIGN_COLUMNS, compute_group_codes, find_site_column
from tlbench.utils.arrays import Array

_MAX_LISTED_SERIES_LENGTH = 12


def count_shared_subjects(data: Dataset) -> Array:
    """Return (experiments, experiments) counts of the subjects that are in both."""
    row_counts = pd.crosstab(compute_group_codes(data.samples, "subject"), data.samples["experiment"].to_numpy())
    membership = (row_counts[data.experiments].to_numpy() > 0).astype(np.int64)
    return membership.T @ membership


def build_column_report(data: Dataset) -> list[tuple[str, str]]:
    """Return pairs of a role and the list, as text, of all the columns that have it."""
    site_column = find_site_column(data.samples)
    roles = [name for name in (*DESIGN_COLUMNS, "path") if name in data.samples]
    if data.experiments == [DEFAULT_EXPERIMENT]:
        roles.remove("experiment")
    headers = {role: data.headers.get(role, role) for role in roles}
    design_columns = [role if header == role else f"{role} ({header})" for role, header in headers.items()]

    report = [("Design", ", ".join(design_columns))]
    if site_column:
        report.append(("Site", f"{site_column}, which is used as the site even if it is not declared a covariate"))
    if data.covariates:
        report.append(("Covariates", ", ".join(f"{name} ({kind})" for name, kind in data.covariates.items())))
    unnamed_features = "voxels" if data.space else "the columns of X"
    report.append(("Features", _format_names(data.feature_names) or unnamed_features))
    used_columns = ["experiment", *roles, *headers.values(), *data.covariates, site_column or ""]
    for reason, names in _group_unused_columns(data, used_columns).items():
        report.append((f"Left out ({reason})", _format_names(names)))
    return report


def _group_unused_columns(data: Dataset, used_columns: Collection[str]) -> dict[str, list[str]]:
    """Return the columns without a role, grouped by the reason why they are not features."""
    used_names = {name.casefold() for name in used_columns}
    reasons = dict.fromkeys(data.samples, "describes the samples") | dict(data.left_out)
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        if name.casefold() not in used_names or name not in data.samples:
            names_by_reason.setdefault(reason, []).append(name)
    return names_by_reason


def _format_names(names: Sequence[str]) -> str:
    """Join all `names`, abbreviating a long consecutive series as `v1 … v500`."""
    all_series: list[list[str]] = []
    for name in names:
        if all_series and name == _increment_last_number(all_series[-1][-1]):
            all_series[-1].append(name)
        else:
            all_series.append([name])
    parts = []
    for series in all_series:
        if len(series) > _MAX_LISTED_SERIES_LENGTH:
            parts.append(f"{series[0]} … {series[-1]}")
        else:
            parts.extend(series)
    return ", ".join(parts)


def _increment_last_number(name: str) -> str:
    return re.sub(r"\d+(?=\D*$)", lambda match: str(int(match[0]) + 1).zfill(len(match[0])), name)
