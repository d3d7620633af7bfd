"""Sample tables: sheets with one row per sample, whose columns are roles, covariates and features."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from tlbench.datasets import feature_columns, ingestion
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.roles import NO_COLUMN, make_missing_label_error, resolve_design_roles
from tlbench.datasets.samples import get_standard_name, infer_covariate_kind
from tlbench.datasets.selection import find_spelling_conflict
from tlbench.exceptions import InputError, format_list, make_unknown_name_error
from tlbench.io.tabular import layouts
from tlbench.io.tabular.columns import find_non_feature_columns, select_complete_rows
from tlbench.io.tabular.reader import HeaderNotFoundError, read_headerless_sheet, read_sheet
from tlbench.io.tabular.sheet import Sheet

log = logging.getLogger(__name__)

_EXPECTED_HEADER = "a 'label' column"
# The first row that pandas and R write above an unnamed vector, with and without its index.
_PLACEHOLDER_HEADERS = (["", "0"], ["0"], ["", "x"], ["x"])


def _read_with_known_header(path: Path, options: LoadOptions) -> Sheet:
    """Read a sheet whose header names a role, a column in `options`, or a feature of the model."""
    names = list(ingestion.get_declared_roles(options).values())
    if options.for_model:
        names += options.for_model.feature_names
    expected_names = {name.casefold() for name in names} - {NO_COLUMN}

    def is_expected_name(cell: str) -> bool:
        return bool(get_standard_name(cell)) or cell.casefold() in expected_names

    return read_sheet(path, is_expected_name, _EXPECTED_HEADER)


def _read_with_any_header(path: Path) -> Sheet:
    """Take the row with the most non-numeric cells as the header, which suffices to ask for the label column."""
    return read_sheet(path, lambda cell: True, _EXPECTED_HEADER)


def read_sample_sheet(path: Path, options: LoadOptions) -> Sheet:
    """Read a table that has a header."""
    try:
        return _read_with_known_header(path, options)
    except HeaderNotFoundError:
        return _read_with_any_header(path)


def read_label_sheet(path: Path, options: LoadOptions, volume_count: int) -> Sheet:
    """Read the table that describes the volumes of an image. Its header is optional."""
    try:
        return _read_with_known_header(path, options)
    except HeaderNotFoundError:
        sheet = read_headerless_sheet(path)
    if sheet.row_count == volume_count + 1:
        first_row = [sheet.get_strings(index)[0] for index in range(len(sheet.header))]
        if first_row not in _PLACEHOLDER_HEADERS:
            return _read_with_any_header(path)
        sheet = sheet.select_rows(range(1, sheet.row_count))
    sheet = layouts.infer_label_header(sheet, ingestion.get_declared_roles(options).get("run"))
    log.warning("%s has no header, and is read as: %s.", path.name, ", ".join(sheet.header))
    return sheet


class SampleTable:
    """A sheet without summary rows, whose columns are all named and are classified by their use.

    Attributes
    ----------
    role_indices : dict
        Role, such as "label" or "subject" → column index.
    covariates : dict
        Column index → the declared covariate's name and kind. The kind is empty if it is to be inferred.
    candidates : dict
        Column index → name, for all other columns, which may be features.
    unnamed_indices : set
        The columns whose header cell is empty. They are named `column1` and so on.
    """

    def __init__(self, sheet: Sheet, options: LoadOptions) -> None:
        self.options = options
        self.unnamed_indices = {index for index, name in enumerate(sheet.header) if not name}
        header = [name or f"column{index + 1}" for index, name in enumerate(sheet.header)]
        sheet = replace(sheet, header=header)
        self._index_by_name = {name.casefold(): index for index, name in enumerate(header)}
        self.role_indices = resolve_design_roles(str(sheet.path), header, ingestion.get_declared_roles(options))
        self.sheet = layouts.drop_summary_rows(sheet, self.role_indices)
        self.covariates = self._find_covariates()
        assigned_indices = {*self.role_indices.values(), *self.covariates}
        self.candidates = {index: name for index, name in enumerate(header) if index not in assigned_indices}

        def count_distinct_values(name: str) -> int:
            return len(set(sheet.get_strings(self._index_by_name[name.casefold()])))

        if "label" not in self.role_indices and not options.for_model:
            raise make_missing_label_error(str(sheet.path), list(self.candidates.values()), count_distinct_values)

    def _find_covariates(self) -> dict[int, tuple[str, str]]:
        covariates = {}
        for name, kind in ingestion.get_declared_covariates(self.options).items():
            if name in self.role_indices:
                continue
            if name.casefold() not in self._index_by_name:
                raise make_unknown_name_error(f"column of {self.sheet.path}:", name, self.sheet.header)
            index = self._index_by_name[name.casefold()]
            if index not in self.role_indices.values():
                covariates[index] = (name, kind)
        return covariates

    def describe_samples(self, feature_indices: Collection[int] = ()) -> ingestion.ParsedSamples:
        """Build the sample metadata from all columns except `feature_indices`."""
        sheet = self.sheet
        names = {index: name for index, name in enumerate(sheet.header) if index not in feature_indices}
        for index, (name, _) in self.covariates.items():
            names[index] = name
        columns = {name: sheet.get_strings(index) for index, name in names.items()}
        if not columns:
            columns = {"label": [""] * sheet.row_count}
        self._check_consistent_spelling()
        description = ingestion.parse_samples(sheet.path.name, columns, self.options, sheet.format_location)
        samples = description.samples
        for index, (name, kind) in self.covariates.items():
            if name in samples and (kind or infer_covariate_kind(name, samples[name])) == "continuous":
                samples[name] = sheet.parse_column(samples.index.to_numpy(), index)
        return description

    def _check_consistent_spelling(self) -> None:
        for role in ("experiment", "label", "study"):
            if role not in self.role_indices:
                continue
            cells = self.sheet.get_strings(self.role_indices[role])
            if spellings := find_spelling_conflict(cells, self.options):
                first_spelling, second_spelling = spellings
                location = self.sheet.format_location(cells.index(second_spelling))
                raise InputError(
                    f"{location} has the {role} '{second_spelling}', and an earlier row '{first_spelling}'. "
                    "Use one spelling."
                )

    def pivot_to_wide(self) -> "SampleTable":
        """Convert a long table, with a row for each feature of each sample, to one row per sample."""
        sheet = self.sheet
        metadata_indices = find_non_feature_columns(sheet, self.candidates, self.unnamed_indices)
        value_indices = [index for index in self.candidates if index not in metadata_indices]
        if not value_indices:
            raise InputError(f"{sheet.path} has no numeric column to take the features' values from.")
        feature_index = self.role_indices["feature"]
        sample_count = sheet.row_count / len(set(sheet.get_strings(feature_index)))
        key_indices = [index for index in (*self.role_indices.values(), *self.covariates) if index != feature_index]
        for index in metadata_indices:
            # A column that varies between features, such as the hemisphere, does not identify samples.
            key_columns = map(sheet.get_strings, (*key_indices, index))
            if len(set(zip(*key_columns))) <= sample_count + 1:
                key_indices.append(index)
            else:
                log.warning("%s: %s varies within a sample, and is left out.", sheet.path.name, self.candidates[index])
        wide_sheet = layouts.pivot_to_wide(sheet, feature_index, list(dict.fromkeys(key_indices)), value_indices)
        role_columns = ingestion.get_declared_roles(self.options) | {"feature": NO_COLUMN}
        return SampleTable(wide_sheet, replace(self.options, column=role_columns))

    def build_feature_dataset(self) -> Dataset:
        """Build the dataset whose features are the table's numeric columns."""
        sheet = self.sheet
        options = self.options
        patterns = options.features
        if not patterns and options.for_model:
            patterns = options.for_model.feature_names
        selection = feature_columns.parse_feature_selection(str(sheet.path), self.candidates, patterns)
        feature_indices, exclusion_reasons = self._select_features(
            selection.listed_indices, selection.named_indices, selection.dropped_indices
        )
        samples, headers, left_out = self.describe_samples(set(feature_indices))
        if "feature" not in ingestion.get_declared_roles(options) and not options.for_model:
            layouts.check_not_long_format(sheet, self.role_indices, list(self.candidates), feature_indices)
        row_indices = select_complete_rows(sheet, samples.index.to_numpy(), feature_indices, options.missing)
        if not row_indices.size:
            raise InputError(f"{sheet.path} has no complete row.")
        data = Dataset(
            sheet.parse_matrix(row_indices, feature_indices),
            samples.loc[row_indices],
            sheet.path.name,
            feature_names=[sheet.header[index] for index in feature_indices],
            checked=True,
            headers=headers,
            left_out={sheet.header[index]: exclusion_reasons[index] for index in sorted(exclusion_reasons)} | left_out,
        )
        if options.for_model:
            return data

        series_positions = feature_columns.find_numbered_columns(dict(enumerate(data.feature_names)))
        standalone_positions = set(range(len(feature_indices))).difference(series_positions)
        explicit_positions = {
            position for position, index in enumerate(feature_indices) if index in selection.named_indices
        }
        data = ingestion.check_features(data, options, explicit_positions, removable_indices=standalone_positions)
        if selection.listed_indices is None:
            _check_inferred_features(data, {sheet.header[index] for index in selection.named_indices})
        excluded_names = [name for name, reason in data.left_out.items() if reason != feature_columns.NOT_CHOSEN]
        if excluded_names:
            log.warning(
                "%s: not used as features: %s. `tlbench inspect` says why.",
                sheet.path.name,
                format_list(excluded_names, 12),
            )
        return data

    def _select_features(
        self, listed_indices: list[int] | None, named_indices: Collection[int], dropped_indices: Collection[int]
    ) -> tuple[list[int], dict[int, str]]:
        """Return the indices of the feature columns, and index → reason for the other candidates.

        The arguments are the parsed `--features`. If `listed_indices` is None, the features are inferred.
        """
        if listed_indices is None:
            reasons = find_non_feature_columns(self.sheet, self.candidates, self.unnamed_indices)
            reasons |= {index: "names a role" for index, name in self.candidates.items() if get_standard_name(name)}
            reasons = {index: reason for index, reason in reasons.items() if index not in named_indices}
            reasons |= dict.fromkeys(dropped_indices, feature_columns.NOT_CHOSEN)
            feature_indices = [index for index in self.candidates if index not in reasons]
        else:
            feature_indices = listed_indices
            reasons = dict.fromkeys(set(self.candidates).difference(feature_indices), feature_columns.NOT_CHOSEN)
        if not feature_indices:
            raise InputError(
                f"{self.sheet.path} has neither a 'path' column of images nor numeric features. "
                "Name them with --features."
            )
        return feature_indices, reasons


def _check_inferred_features(data: Dataset, explicit_names: Collection[str]) -> None:
    """Raise an error for a feature that is outside a numbered series such as v1, v2, ...; else log the features."""
    names = dict(enumerate(data.feature_names))
    outlier_positions = [
        position for position in feature_columns.find_unnumbered_columns(names) if names[position] not in explicit_names
    ]
    if outlier_positions:
        reasons = dict.fromkeys(outlier_positions, "stands beside numbered columns")
        raise feature_columns.make_ambiguous_features_error(data.name, reasons, names.__getitem__, len(names))
    log.warning("%s: the features are %s.", data.name, format_list(data.feature_names, 12))
