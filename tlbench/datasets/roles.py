"""Assignment of design roles and covariates to columns: by `--column` and `--covariate`, or else by name."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.interfaces import DatasetLike, DatasetT, Pairs
from tlbench.datasets.samples import (
    DESIGN_COLUMNS,
    ROLES,
    get_standard_name,
    infer_covariate_kind,
    is_freesurfer_subject_header,
)
from tlbench.exceptions import InputError, check_known_names, format_list, make_unknown_name_error
from tlbench.utils.options import to_strings

log = logging.getLogger(__name__)

NO_COLUMN = "none"
IGNORE = "ignore"
_LABEL_NAME_PATTERN = re.compile(r"diag|dx|group|target|stim|categ|status|outcome|^y$", re.IGNORECASE)
_SEARCHED_COLUMN_COUNT = 50  # at each end of a table
_MAX_SUGGESTED_CLASSES = 20


def _parse_pairs(pairs: Pairs) -> list[tuple[str, str]]:
    if isinstance(pairs, Mapping):
        return [(key, value) for key, values in pairs.items() for value in to_strings(values or None) or [""]]
    texts = [pairs] if isinstance(pairs, str) else pairs
    parsed = []
    for text in texts:
        key, _, value = text.partition("=")
        parsed.append((key.strip(), value.strip()))
    return parsed


def parse_column_roles(pairs: Pairs) -> dict[str, str]:
    """Parse texts such as `experiment=site` to a mapping of role → column, without `ignore=NAME`."""
    roles = {role.lower(): name for role, name in _parse_pairs(pairs)}
    if not all(roles.values()):
        raise InputError("--column takes ROLE=NAME, such as --column experiment=site.")
    check_known_names("role", roles, (*ROLES, IGNORE))
    roles.pop(IGNORE, None)
    return roles


def parse_ignored_columns(pairs: Pairs) -> list[str]:
    """Return the NAME of each `ignore=NAME`."""
    return list(dict.fromkeys(name for role, name in _parse_pairs(pairs) if role.lower() == IGNORE))


def format_column_option(pairs: Pairs) -> list[str]:
    """Validate the option `column`, and return it as texts ROLE=NAME."""
    texts = [f"{role}={name}" for role, name in parse_column_roles(pairs).items()]
    return texts + [f"{IGNORE}={name}" for name in parse_ignored_columns(pairs)]


def parse_covariate_kinds(pairs: Pairs) -> dict[str, str]:
    """Parse texts such as `age` or `scanner=categorical` to a mapping of column → kind, which may be empty."""
    return {name: kind.lower() for name, kind in _parse_pairs(pairs)}


def resolve_design_roles(source: str, names: Sequence[str], declared_roles: Mapping[str, str]) -> dict[str, int]:
    """Return a mapping of role → index in `names`. `declared_roles` take precedence over the columns' names."""
    index_by_name = {name.casefold(): index for index, name in enumerate(names)}
    standard_names = [get_standard_name(name) for name in names]
    roles = {}
    for role, name in declared_roles.items():
        standard = get_standard_name(name)
        if name.casefold() in index_by_name:
            roles[role] = index_by_name[name.casefold()]
        elif standard and standard in standard_names:
            roles[role] = standard_names.index(standard)
        elif name.lower() != NO_COLUMN:
            raise InputError(f"{source}: {make_unknown_name_error('column', name, names)}")
    for role in (*DESIGN_COLUMNS, "path"):
        if role in declared_roles:
            continue
        candidates = _find_role_candidates(role, names, standard_names, roles.values())
        if len(candidates) > 1:
            candidate_names = [names[index] for index in candidates]
            raise AmbiguousInputError(
                f"{source}: the columns {format_list(candidate_names)} could each be the {role}.",
                {f"If it is {name}": [("column", f"{role}={name}")] for name in candidate_names},
            )
        if candidates:
            roles[role] = candidates[0]
    return roles


def _find_role_candidates(
    role: str, names: Sequence[str], standard_names: Sequence[str | None], assigned_indices: Collection[int]
) -> list[int]:
    """Return the indices of the unassigned columns that are named `role` or, failing that, by a synonym of it."""
    synonyms = [index for index, name in enumerate(standard_names) if name == role and index not in assigned_indices]
    if role == "subject" and not synonyms:
        for index, name in enumerate(names):
            if is_freesurfer_subject_header(name) and index not in assigned_indices:
                return [index]
    return [index for index in synonyms if names[index].casefold() == role] or synonyms


def make_missing_label_error(source: str, names: Sequence[str], count_values: Callable[[str], int]) -> InputError:
    """Build the error for a table without a label. It suggests columns with few values, typical label names first."""
    problem = f"{source} has no 'label' column. Its columns are: {format_list(names, 12) or 'none'}."
    first_names = names[:_SEARCHED_COLUMN_COUNT]
    last_names = names[_SEARCHED_COLUMN_COUNT:][-_SEARCHED_COLUMN_COUNT:]
    candidates = [name for name in (*first_names, *last_names) if 1 < count_values(name) <= _MAX_SUGGESTED_CLASSES]
    if not candidates:
        return InputError(f"{problem} Name it with --column label=NAME.")
    candidates.sort(key=lambda name: (not _LABEL_NAME_PATTERN.search(name), count_values(name)))
    return AmbiguousInputError(problem, {f"If it is {name}": [("column", f"label={name}")] for name in candidates[:3]})


def apply_roles(data: DatasetT, column: Pairs, covariate: Pairs) -> DatasetT:
    """Return `data` with the options `column` and `covariate` applied to its samples."""
    roles = parse_column_roles(column)
    samples = _assign_role_columns(data, roles)
    covariates = dict(data.covariates)
    for declared_name, kind in parse_covariate_kinds(covariate).items():
        name = _resolve_column_name(declared_name, samples)
        covariates[name] = kind or infer_covariate_kind(name, samples[name])
        if not kind:
            log.info("The covariate %s is taken as %s. --covariate NAME=KIND overrides this.", name, covariates[name])
    if ignored_names := _resolve_ignored_columns(data, parse_ignored_columns(column), samples, covariates):
        samples = samples.drop(columns=ignored_names)
        data = replace(data, left_out={**data.left_out, **dict.fromkeys(ignored_names, "ignored by --column")})
    elif not roles and covariates == data.covariates:
        return data
    if "experiment" in roles:
        return replace(data, samples=samples, covariates=covariates, tasks=(), experiment_descriptions={})
    return replace(data, samples=samples, covariates=covariates)


def _resolve_ignored_columns(
    data: DatasetLike, declared_names: Sequence[str], samples: pd.DataFrame, covariates: Collection[str]
) -> list[str]:
    """Return the columns of `samples` that `declared_names` match. None of them may have another use."""
    feature_names = {name.casefold() for name in data.feature_names} if declared_names else ()
    names = []
    for declared_name in declared_names:
        if declared_name.casefold() in feature_names:
            raise InputError(f"{declared_name} is a feature. To leave it out, use --features '!{declared_name}'.")
        if declared_name in data.left_out and declared_name not in samples:
            continue
        name = _resolve_column_name(declared_name, samples)
        if name in DESIGN_COLUMNS or name in covariates:
            role = "a covariate" if name in covariates else f"the {name}"
            raise InputError(f"--column ignore={declared_name} names {role}. Give the column one use.")
        names.append(name)
    return names


def _assign_role_columns(data: DatasetLike, roles: Mapping[str, str]) -> pd.DataFrame:
    samples = data.samples
    for role, declared_name in roles.items():
        if role == "feature":
            continue  # The table's reader has pivoted it to one column per feature.
        if declared_name.lower() == NO_COLUMN:
            samples = samples.drop(columns=role, errors="ignore")
            continue
        if _has_role_already(data, role, declared_name):
            continue
        name = _resolve_column_name(declared_name, data.samples)
        if name != role:
            samples = samples.assign(**{role: data.samples[name]})
            if role == "label":  # A method could otherwise request the labels under their original name.
                samples = samples.drop(columns=name)
    return samples


def _has_role_already(data: DatasetLike, role: str, name: str) -> bool:
    """Return whether the file's reader, or the construction of `data`, has renamed the column `name` for `role`."""
    standard = get_standard_name(name)
    if data.headers.get(role, "").casefold() == name.casefold() and (standard or role == "label"):
        return True
    return standard is not None and standard not in data.samples and role in data.samples


def _resolve_column_name(name: str, samples: pd.DataFrame) -> str:
    """Return the column of `samples` that `name` matches exactly, ignoring case, or as a synonym."""
    matches = [column for column in samples if column.casefold() in (name.casefold(), get_standard_name(name))]
    if not matches:
        raise make_unknown_name_error("column", name, samples.columns)
    return name if name in matches else matches[0]
