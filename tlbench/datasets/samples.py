"""The sample table, with one row per sample: its standard form, and the groups that its columns define."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from tlbench.exceptions import InputError, format_list, make_unknown_name_error
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

DESIGN_COLUMNS = ("label", "experiment", "subject", "run", "study")
ROLES = (*DESIGN_COLUMNS, "path", "feature")
DEFAULT_EXPERIMENT = "main"
TASK_SYMBOLS = ("&", "->", "→")

# An unrecognised subject column would put one subject on both sides of a split.
_SYNONYMS = {
    "label": ("labels", "condition", "class", "trialtype"),
    "experiment": ("experiments", "exp"),
    "subject": (
        "subjects",
        "subjectid",
        "subjid",
        "subid",
        "subj",
        "sub",
        "participant",
        "participantid",
        "patientid",
    ),
    "run": ("runs", "runid", "chunk", "chunks"),
    "study": (),
    "path": ("file", "filename", "filepath", "image"),
}
_STANDARD_NAMES = {name: standard for standard, synonyms in _SYNONYMS.items() for name in (standard, *synonyms)}
_MAX_SYNONYM_LENGTH = 29
_SITE_PATTERN = re.compile(r"(site|cent(er|re))([\W_]?(id|name|code))?", re.IGNORECASE)
_FREESURFER_HEADER_PATTERN = re.compile(r"measure:\w+|[lr]h\.(aparc|ba_exvivo)[\w.]*\.\w+", re.IGNORECASE)
_SUBJECT_PREFIX_PATTERN = re.compile(r"^(sub-|(sub|subj|subject|participant)[ _-]?(?=\d))", re.IGNORECASE)
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAX_CATEGORY_CODES = 6
# An id is unique only within these columns: subject 1 of one study is not subject 1 of another.
_ID_SCOPES = {"subject": ("study",), "run": ("study", "subject", "experiment")}


def get_standard_name(name: str) -> str | None:
    """Return the standard column of which `name` is a spelling or a synonym, or None."""
    if len(name) > _MAX_SYNONYM_LENGTH:
        return None
    return _STANDARD_NAMES.get(re.sub(r"[\W_]", "", name.casefold()))


def is_freesurfer_subject_header(name: str) -> bool:
    """Return whether `name` is a FreeSurfer measure, which its tables write above the column of subjects."""
    return bool(_FREESURFER_HEADER_PATTERN.fullmatch(name))


def _standardize_column_names(names: Sequence[str]) -> list[str]:
    """Rename the column that stands for each standard column. The standard name takes precedence over synonyms."""
    candidates_by_standard: dict[str, list[str]] = {}
    for name in names:
        standard = get_standard_name(name)
        if standard is not None:
            candidates_by_standard.setdefault(standard, []).append(name)
    new_names = {}
    for standard, candidates in candidates_by_standard.items():
        matches = [name for name in candidates if name.casefold() == standard] or candidates
        if len(matches) > 1:
            raise InputError(
                f"The columns {format_list(matches)} could each be the {standard}. Name just one '{standard}'."
            )
        new_names[matches[0]] = standard
    return [new_names.get(name, name) for name in names]


def compute_natural_key(text: str) -> tuple[object, ...]:
    """Return a sort key that orders -1 before 1, and sub-2 before sub-10.

    The keys of `01` and `1` are equal, as are those of `Sub-01` and `sub-1`.
    """
    if re.fullmatch(r"[+-]?\d{1,30}(\.0*)?", text):
        return ("", int(text.partition(".")[0]), "")
    parts = re.split(r"(\d{1,30})", text.casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def sort_names(names: Iterable[str]) -> list[str]:
    """Return the distinct `names` in natural order."""
    return sorted(set(names), key=lambda name: (compute_natural_key(name), name))


def as_text(value: object) -> str | None:
    """Convert a table cell to normalised text, or to None if it is empty."""
    if isinstance(value, str):
        text = value
    elif isinstance(value, bytes):
        text = value.decode()
    elif pd.isna(value):
        return None
    elif isinstance(value, float) and value.is_integer():
        text = str(int(value))
    else:
        text = str(value)
    return unicodedata.normalize("NFC", text).strip() or None


def standardize_samples(table: pd.DataFrame | Mapping[str, object]) -> pd.DataFrame:
    """Give the design columns their standard names and text values, and check that none has an empty cell.

    Only the label may be empty.
    """
    samples = pd.DataFrame(table).reset_index(drop=True)
    names = [str(name).strip() for name in samples.columns]
    samples.columns = _standardize_column_names(names)
    if samples.columns.has_duplicates:
        raise InputError(f"Two columns are named '{samples.columns[samples.columns.duplicated()][0]}'.")
    if "label" not in samples:
        raise InputError(f"The samples have no 'label' column. Their columns are: {format_list(names, 12) or 'none'}.")
    if "experiment" not in samples:
        samples["experiment"] = DEFAULT_EXPERIMENT
    for name in samples.columns.intersection(DESIGN_COLUMNS):
        samples[name] = pd.Series([as_text(value) for value in samples[name].tolist()], dtype=object)
        if name != "label":
            check_column_complete(samples, name)
        if name in _ID_SCOPES:
            samples[name] = _merge_id_spellings(samples[name])
    for experiment in samples["experiment"].unique():
        if any(symbol in experiment for symbol in TASK_SYMBOLS):
            raise InputError(f"Experiment '{experiment}' cannot be named in a task. Rename it without & or ->.")
    return samples


def check_column_complete(samples: pd.DataFrame, column: str) -> None:
    """Raise an InputError unless `column` exists and has a value in every row."""
    if column not in samples:
        raise make_unknown_name_error("column", column, samples.columns)
    empty_indices = samples.index[samples[column].isna()]
    if empty_indices.size:
        raise InputError(f"Column '{column}' is empty in sample {format_list(empty_indices + 1)} (counting from 1).")


def _merge_id_spellings(ids: pd.Series) -> pd.Series:
    """Replace each id by its first spelling.

    Spreadsheets drop leading zeros, and one subject under two ids would leak across folds.
    """
    first_spelling_by_key: dict[tuple[object, ...], str] = {}
    replacements = {}
    for text in ids.unique():
        key = compute_natural_key(_SUBJECT_PREFIX_PATTERN.sub("", text))
        replacements[text] = first_spelling_by_key.setdefault(key, text)
    changes = [f"'{old}' as '{new}'" for old, new in replacements.items() if old != new]
    if changes:
        log.warning("Reading %s %s.", ids.name, format_list(changes))
    return ids.map(replacements).astype(object)


def encode_names(column: pd.Series) -> Array:
    """Return codes 0, 1, ... in the natural order of the values of `column`, and -1 where it is empty."""
    names = [as_text(value) for value in column.tolist()]
    code_by_name = {name: code for code, name in enumerate(sort_names(filter(None, names)))}
    return np.array([code_by_name.get(name or "", -1) for name in names], dtype=np.int64)


def resolve_scoped_columns(samples: pd.DataFrame, *columns: str) -> list[str]:
    """Return `columns`, each preceded by the columns of `samples` within which its ids are unique."""
    scoped_columns = []
    for column in columns:
        check_column_complete(samples, column)
        for name in (*_ID_SCOPES.get(column, ()), column):
            if name in samples and name not in scoped_columns:
                scoped_columns.append(name)
    return scoped_columns


def compute_group_codes(samples: pd.DataFrame, *columns: str) -> Array:
    """Return codes 0, 1, ... of the groups that `columns` define jointly. They do not depend on row order."""
    codes = np.column_stack([encode_names(samples[name]) for name in resolve_scoped_columns(samples, *columns)])
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def compute_group_names(samples: pd.DataFrame, *columns: str) -> Array:
    """Return each row's group as text, such as `ds007/12`."""
    rows = samples[resolve_scoped_columns(samples, *columns)].itertuples(index=False)
    return np.array(["/".join(str(as_text(value)) for value in row) for row in rows])


def compute_cell_codes(samples: pd.DataFrame) -> Array:
    """Return the code of each row's experiment × subject cell."""
    return compute_group_codes(samples, *(name for name in ("experiment", "subject") if name in samples))


def find_site_column(samples: pd.DataFrame) -> str | None:
    """Return the column that names the site of every sample, or None. One named `site` takes precedence."""
    candidates = [
        name for name in samples if _SITE_PATTERN.fullmatch(name) and samples[name].map(as_text).notna().all()
    ]
    return min(candidates, key=lambda name: name != "site", default=None)


def is_number_text(text: str) -> bool:
    """Return whether `text` is a number, with a decimal point or a decimal comma."""
    return bool(_NUMBER_PATTERN.fullmatch(text))


def infer_covariate_kind(name: str, values: Iterable[object]) -> str:
    """Infer whether a covariate is "continuous" or "categorical".

    Numbers are continuous, except those of a site column and a few distinct integers, which are category codes.
    """
    texts = set(filter(None, map(as_text, values)))
    has_few_integers = len(texts) <= _MAX_CATEGORY_CODES and all(map(str.isdecimal, texts))
    if has_few_integers or _SITE_PATTERN.fullmatch(name):
        return "categorical"
    is_mostly_numeric = sum(map(is_number_text, texts)) > len(texts) / 2
    return "continuous" if is_mostly_numeric else "categorical"
