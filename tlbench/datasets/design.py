"""The design columns of a sample table, as codes and as names."""

from collections.abc import Collection, Mapping
from functools import cached_property

import pandas as pd

from tlbench.datasets.samples import compute_group_names, encode_names, find_site_column, resolve_scoped_columns
from tlbench.exceptions import InputError
from tlbench.solvers.groups import combine_codes
from tlbench.utils.arrays import Array

CELL = "cell"
"""The reserved name under which methods see each row's experiment × subject cell."""
_STANDARD_COLUMNS = ("experiment", "subject", "run", "study")


class StudyDesign:
    """The groups that the columns of a sample table define.

    Each column is encoded on first use and then cached, so `samples` must not be modified afterwards. Callers share
    the returned arrays, and must not modify them either.

    Parameters
    ----------
    samples : table
        One row per sample, in standard form.
    covariates : dict, optional
        Column → "categorical" or "continuous".
    """

    def __init__(self, samples: pd.DataFrame, covariates: Mapping[str, str] | None = None) -> None:
        self.samples = samples
        self.covariates = covariates or {}
        self._value_codes: dict[str, Array] = {}
        self._group_codes: dict[tuple[str, ...], Array] = {}
        self._group_names: dict[tuple[str, ...], Array] = {}

    def __len__(self) -> int:
        return len(self.samples)

    def __contains__(self, column: str) -> bool:
        return column in self.samples

    def take(self, row_mask: Array) -> "StudyDesign":
        """Return the design of the rows in `row_mask` (n,). It reuses the encoded columns of this design."""
        return _StudyDesignSubset(self, row_mask)

    def with_column(self, name: str, values: Array) -> "StudyDesign":
        """Return a design that also has the column `name`, with `values` (n,)."""
        return StudyDesign(self.samples.assign(**{name: values}), self.covariates)

    def get_value_codes(self, column: str) -> Array:
        """Return (n,) codes in the natural order of the values of `column`, and -1 where it is empty.

        Unlike group codes, they ignore scope: run 1 has the same code for every subject.
        """
        if column not in self._value_codes:
            self._value_codes[column] = self._encode_column(column)
        return self._value_codes[column]

    def get_group_codes(self, *columns: str) -> Array:
        """Return (n,) consecutive codes of the groups that `columns` define jointly, in natural order.

        Ids are scoped: subject 1 of one study is not subject 1 of another.
        """
        if columns not in self._group_codes:
            scoped_columns = resolve_scoped_columns(self.samples, *columns)
            self._group_codes[columns] = combine_codes(*map(self.get_value_codes, scoped_columns))
        return self._group_codes[columns]

    def get_group_names(self, *columns: str) -> Array:
        """Return (n,) the same groups as text, such as `ds007/12`."""
        if columns not in self._group_names:
            self._group_names[columns] = compute_group_names(self.samples, *columns)
        return self._group_names[columns]

    def has_multiple_groups(self, column: str) -> bool:
        """Return whether `column` exists and defines at least two groups."""
        return column in self and bool(self.get_group_codes(column).any())

    @property
    def cell_columns(self) -> list[str]:
        """The columns whose groups are the cells: the experiment and, if there is one, the subject."""
        return ["experiment", "subject"] if "subject" in self else ["experiment"]

    @property
    def cell_codes(self) -> Array:
        """(n,) the code of each row's experiment × subject cell."""
        return self.get_group_codes(*self.cell_columns)

    @cached_property
    def site_column(self) -> str | None:
        """The column that names the site, if any."""
        return find_site_column(self.samples)

    @property
    def confounds(self) -> list[str]:
        """The keys in `columns` of the site and of the declared covariates."""
        names = [name for name in self.covariates if name not in (self.site_column, "experiment", "subject")]
        return ["site", *names] if self.site_column else names

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The columns that every method may read: the site, the standard columns and the covariates."""
        return self.get_columns()

    def get_columns(self, extra_columns: Collection[str] = ()) -> dict[str, Array]:
        """Return the site, the standard columns, the covariates and `extra_columns`, by name.

        A categorical column holds group names, and a continuous one floats. All further columns are withheld from
        methods, because they might duplicate the label.
        """
        if "label" in extra_columns:
            raise InputError("No step or method may read the column 'label': that would reveal the held-out labels.")
        columns = {}
        if self.site_column:
            columns["site"] = self.get_group_names(self.site_column)
        for name in (*self.samples.columns.intersection(_STANDARD_COLUMNS), *self.covariates, *extra_columns):
            if name == CELL or name in columns:
                continue
            group_names = self.get_group_names(name)  # This also rejects a missing or incomplete column.
            columns[name] = self.samples[name].to_numpy(float) if self._is_continuous(name) else group_names
        return columns

    def _is_continuous(self, column: str) -> bool:
        if column in self.covariates:
            return self.covariates[column] == "continuous"
        return column != self.site_column and pd.api.types.is_numeric_dtype(self.samples[column])

    def _encode_column(self, column: str) -> Array:
        return encode_names(self.samples[column])


class _StudyDesignSubset(StudyDesign):
    """Some rows of a design, whose value codes are sliced from it and so may have gaps."""

    def __init__(self, parent: StudyDesign, row_mask: Array) -> None:
        super().__init__(parent.samples[row_mask], parent.covariates)
        self._parent = parent
        self._row_mask = row_mask

    def _encode_column(self, column: str) -> Array:
        return self._parent.get_value_codes(column)[self._row_mask]
