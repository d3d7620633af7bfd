"""Validation of user data from a table, an .npz file or memory.

Every column is assigned a role. Where that is ambiguous, an AmbiguousInputError lists the options that decide it.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlbench.datasets import feature_columns, missing_values
from tlbench.datasets.interfaces import DatasetLike, DatasetT, IngestionOptions
from tlbench.datasets.roles import (
    make_missing_label_error,
    parse_column_roles,
    parse_covariate_kinds,
    parse_ignored_columns,
    resolve_design_roles,
)
from tlbench.datasets.samples import as_text, get_standard_name, standardize_samples
from tlbench.datasets.selection import select_conditions
from tlbench.datasets.subject_detection import check_rows_independent, find_id_columns
from tlbench.exceptions import InputError
from tlbench.utils.arrays import Array


class ParsedSamples(NamedTuple):
    """A sample table, with the origin of its columns."""

    samples: pd.DataFrame
    """The selected rows, indexed by their position in the input."""
    headers: dict[str, str]
    """Role → the name of its column in the input."""
    left_out: dict[str, str]
    """Column → the reason why it is not used."""


def get_declared_roles(options: IngestionOptions) -> dict[str, str]:
    """Return the mapping of role → column that a description file and `--column` declare."""
    return {**options.columns, **parse_column_roles(options.column)}


def get_declared_covariates(options: IngestionOptions) -> dict[str, str]:
    """Return the mapping of column → kind that a description file and `--covariate` declare."""
    return {**options.covariates, **parse_covariate_kinds(options.covariate)}


def parse_samples(
    source: str, columns: Mapping[str, Any], options: IngestionOptions, format_location: Callable[[int], str]
) -> ParsedSamples:
    """Build the sample table from the `columns` that are not features. `format_location` names a row in errors."""
    headers = _resolve_headers(source, columns, options)
    unassigned_names = [name for name in columns if name not in headers.values()]
    # Left in the table, a column such as `participant` would be renamed and take the role after all.
    left_out = {
        name: f"not chosen as the {get_standard_name(name)}" for name in unassigned_names if get_standard_name(name)
    }
    role_columns = {role: columns[name] for role, name in headers.items()}
    extra_columns = {name: columns[name] for name in unassigned_names if name not in left_out}
    table = pd.DataFrame(role_columns | extra_columns)
    table["label"] = _read_labels(table, options.missing)

    samples = _drop_incomplete_rows(source, table, headers, options, format_location)
    samples = select_conditions(samples, options)
    if not (options.keep or options.conditions or options.for_model):
        missing_values.check_label_sentinels(source, samples["label"], options.missing)
    for role, name in headers.items():
        if role in parse_column_roles(options.column) and role != "label" and not get_standard_name(name):
            # The column also keeps its original name, so that a site remains a site when it is the experiment.
            samples[name] = samples[role]
    return ParsedSamples(samples, headers, left_out)


def _resolve_headers(source: str, columns: Mapping[str, Any], options: IngestionOptions) -> dict[str, str]:
    """Return a mapping of role → key in `columns`."""
    names = list(columns)
    declared_roles = get_declared_roles(options)
    declared_roles.pop("feature", None)
    headers = {role: names[index] for role, index in resolve_design_roles(source, names, declared_roles).items()}
    if "label" not in headers and not options.for_model:
        unassigned_names = [name for name in names if name not in headers.values()]
        raise make_missing_label_error(source, unassigned_names, lambda name: len(set(columns[name])))
    return headers


def _read_labels(table: pd.DataFrame, missing: Sequence[str]) -> pd.Series:
    """Return the labels as text, empty where they are one of the `missing` values or there is no label column."""
    labels = [as_text(label) for label in table["label"].tolist()] if "label" in table else [None] * len(table)
    return pd.Series(labels, table.index, object).mask(missing_values.find_declared_sentinels(labels, missing))


def _drop_incomplete_rows(
    source: str,
    table: pd.DataFrame,
    headers: Mapping[str, str],
    options: IngestionOptions,
    format_location: Callable[[int], str],
) -> pd.DataFrame:
    """Return the standardised rows that have every design column and covariate, indexed by their position."""
    covariates = {name.casefold() for name in get_declared_covariates(options)}
    required_columns = [
        name for name in table if name != "label" and (name in headers or name.casefold() in covariates)
    ]
    missing = options.missing
    if options.for_model:
        missing = (*missing, missing_values.NO_OTHER_SENTINELS)
    keep_mask = missing_values.find_complete_rows(table, required_columns, missing, format_location)
    missing_values.log_dropped_rows(source, int(np.sum(~keep_mask)), " or ".join(required_columns))
    if not keep_mask.any():
        raise InputError(f"{source} has no complete row.")
    return standardize_samples(table[keep_mask]).set_axis(np.flatnonzero(keep_mask))


def check_undeclared_subjects(
    source: str,
    samples: pd.DataFrame,
    options: IngestionOptions,
    assigned_columns: Iterable[str],
    suspect_features: Mapping[str, Array] | None = None,
) -> None:
    """Raise an AmbiguousInputError if `samples` name no subject, but another column might identify subjects.

    The candidates are the columns of `samples` other than `assigned_columns`, and `suspect_features`.
    """
    if "subject" in samples or "subject" in get_declared_roles(options) or options.for_model:
        return
    ignored_columns = [name for name in (*assigned_columns, *get_declared_covariates(options)) if name != "path"]
    ignored_columns += parse_ignored_columns(options.column)
    check_rows_independent(source, samples, suspect_features or {}, ignored_columns)


def check_features(
    data: DatasetT, options: IngestionOptions, named_indices: Collection[int], removable_indices: Collection[int] = ()
) -> DatasetT:
    """Check that the columns of `data.X` are measurements, and apply `options.missing` to them.

    Parameters
    ----------
    data : Dataset
    options : LoadOptions
    named : collection of int
        The columns that the user selected by name, which are features whatever their values.
    loose : collection of int
        The columns that are moved to the sample table without an error if they number or group the rows.

    Returns
    -------
    Dataset
        Without those columns, and without the rows that hold a declared missing value.

    Raises
    ------
    AmbiguousInputError
        If any other column looks like metadata, or a value looks like an undeclared missing value.
    """
    feature_count = data.X.shape[1]
    reasons = feature_columns.detect_metadata_columns(data.X, data.samples, named_indices)
    # Without a header in a table, a column has no name by which --column could make it the subject.
    suspect_features = _find_subject_candidates(data, reasons, named_indices) if removable_indices else {}
    check_undeclared_subjects(
        data.name, data.samples, options, [*data.covariates, *data.headers.values()], suspect_features
    )

    ambiguous_reasons = {
        index: reason
        for index, reason in reasons.items()
        if reason == feature_columns.ENCODES_LABEL or index not in removable_indices
    }
    if ambiguous_reasons or len(reasons) == feature_count:
        get_name = partial(_get_feature_name, data)
        raise feature_columns.make_ambiguous_features_error(
            data.name, ambiguous_reasons or reasons, get_name, feature_count
        )
    if reasons:
        metadata = {_get_feature_name(data, index): data.X[:, index] for index in reasons}
        data = replace(data, samples=data.samples.assign(**metadata))
        data = _take_features(data, [index for index in range(feature_count) if index not in reasons], reasons)

    get_name = partial(_get_feature_name, data)
    keep_mask = missing_values.find_rows_without_sentinels(data.name, data.X, get_name, options.missing)
    if not keep_mask.any():
        raise InputError(f"{data.name} has no complete row.")
    if keep_mask.all():
        return data
    return replace(data, X=data.X[keep_mask], samples=data.samples[keep_mask])


def _find_subject_candidates(
    data: DatasetLike, reasons: Mapping[int, str], named_indices: Collection[int]
) -> dict[str, Array]:
    """Return the feature columns whose values might be subject ids, by name."""
    indices = [index for index, reason in reasons.items() if reason == feature_columns.GROUPS_ROWS]
    indices += find_id_columns(data.X)
    return {_get_feature_name(data, index): data.X[:, index] for index in indices if index not in named_indices}


def _get_feature_name(data: DatasetLike, index: int) -> str:
    return data.feature_names[index] if data.feature_names else f"X[:,{index}]"


def _take_features(data: DatasetT, indices: Sequence[int], exclusion_reasons: Mapping[int, str]) -> DatasetT:
    """Return `data` with only the features at `indices`, and with `exclusion_reasons` recorded in `left_out`."""
    names = [data.feature_names[index] for index in indices] if data.feature_names else ()
    left_out = dict(data.left_out)
    for index, reason in exclusion_reasons.items():
        left_out[_get_feature_name(data, index)] = reason
    return replace(data, X=np.take(data.X, indices, axis=1), feature_names=names, left_out=left_out)


def _select_features(data: DatasetT, patterns: Sequence[str]) -> tuple[DatasetT, set[int]]:
    """Return `data` with the features that `patterns` select, and the new indices of those selected by name."""
    if data.space:
        raise InputError(f"--features does not apply to {data.name}, whose features are voxels. Use --mask.")
    names = {index: _get_feature_name(data, index) for index in range(data.X.shape[1])}
    selection = feature_columns.parse_feature_selection(data.name, names, patterns)
    indices = [index for index in selection.listed_indices or names if index not in selection.dropped_indices]
    if not indices:
        raise InputError(f"--features leaves no column of {data.name}.")
    reasons = dict.fromkeys(sorted(set(names).difference(indices)), feature_columns.NOT_CHOSEN)
    data = _take_features(replace(data, feature_names=list(names.values())), indices, reasons)
    return data, {new_index for new_index, old_index in enumerate(indices) if old_index in selection.named_indices}


def ingest_matrix(
    dataset_factory: Callable[..., DatasetT],
    X: Array,
    columns: Mapping[str, Any],
    name: str,
    options: IngestionOptions,
    fields: Mapping[str, Any],
) -> DatasetT:
    """Build and validate a dataset from a matrix and the columns that describe its rows.

    Parameters
    ----------
    dataset_factory : callable
        Takes the fields of Dataset as keywords. It may restrict the features, as a mask does.
    X : (n, d)
    columns : mapping of str to (n,)
    name : str
    options : LoadOptions
    fields : mapping
        Further fields of Dataset. If `checked` or `simulated` is true, the values are not examined for ambiguities.

    Returns
    -------
    Dataset
    """
    fields = dict(fields)
    is_trusted = fields.pop("checked", False) or fields.get("simulated")
    has_declared_missing = bool(options.missing)
    if is_trusted:
        options = replace(options, missing=(*options.missing, missing_values.NO_OTHER_SENTINELS))
    if not columns and options.for_model:
        columns = {"label": [None] * len(X)}
    if X.ndim != 2:
        raise InputError(f"{name}: X must be a samples × features matrix of numbers, not {X.dtype} {X.shape}.")
    samples, headers, left_out = parse_samples(name, columns, options, lambda row: f"{name}, sample {row + 1}")
    if "experiment" in parse_column_roles(options.column):
        fields |= {"tasks": (), "experiment_descriptions": {}}
    if len(samples) != len(X):
        X = X[samples.index]
    data = dataset_factory(X=X, samples=samples, name=name, checked=True, headers=headers, left_out=left_out, **fields)

    named_indices: Collection[int] = ()
    if options.features:
        data, named_indices = _select_features(data, options.features)
    if is_trusted:
        if has_declared_missing and not options.for_model:
            data = check_features(data, options, range(data.X.shape[1]))
    elif data.space:
        check_undeclared_subjects(name, data.samples, options, [*data.covariates, *headers.values()])
    elif not options.for_model:
        data = check_features(data, options, named_indices)

    if data.feature_names and not fields.get("feature_names"):
        # Placeholders such as X[:,3] preserve the original column numbers only while errors may refer to them.
        data = replace(data, feature_names=())
    return data
