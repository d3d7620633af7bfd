"""A feature matrix with a table that describes its rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tlbench.datasets.ambiguity import AmbiguousInputError
from tlbench.datasets.column_options import ColumnOptions
from tlbench.datasets.ingestion import ingest_matrix
from tlbench.datasets.roles import apply_roles
from tlbench.datasets.samples import (
    DESIGN_COLUMNS,
    check_column_complete,
    encode_names,
    sort_names,
    standardize_samples,
)
from tlbench.datasets.space import ImageSpace
from tlbench.datasets.task import Task, parse_task
from tlbench.exceptions import InputError, format_list
from tlbench.rules import one_of
from tlbench.utils import limits
from tlbench.utils.arrays import Array

DESCRIPTION_FIELDS = ("description", "credit", "experiment_descriptions")
# The fields that `with_options` passes to ingestion, which derives the remaining ones.
_INHERITED_FIELDS = ("tasks", "covariates", "simulated", "space", "feature_names", "checked", *DESCRIPTION_FIELDS)
_MAX_JOINED_NAMES = 4
_PLACEHOLDER_SOURCE = "FILE"


def format_dataset_name(name: str, simulated: bool) -> str:
    """Return a dataset's name as it is displayed with results."""
    return f"{name} (simulated data)" if simulated else name


@dataclass(eq=False, repr=False)
class Dataset:
    """Samples from one or more experiments.

    Parameters
    ----------
    X : (samples, features)
    samples : table, or dict of columns
        `label` (empty where unknown) and `experiment`; optionally `subject`, `run`, `study` and more.
    name : str
        Shown in results.
    tasks : sequence of str
        The dataset's standard tasks, which `--task paper` stands for.
    covariates : dict
        Column → "categorical" or "continuous", for domain information besides experiment and subject.
    simulated : bool
        Results on simulated data are labelled so wherever they show.
    space : ImageSpace, optional
        The location of the features in the brain. The image readers set it.
    feature_names : sequence of str
    checked : bool
        If true, the rows, labels and features are accepted as they are. Otherwise `sweep` and `fit` raise an error
        for a column that looks like a subject id, a row index, a duplicate of the label or a missing-value code.
    headers, left_out : dict
        Set by the table readers: each design column's name in the file, and why a column is not a feature.
    description, credit : str
        For reports: what the samples and features are, and their source, authors and licence.
    experiment_descriptions : dict
        Experiment → what was done in it, for reports.

    Examples
    --------
    >>> samples = {"label": ["go", "stop", "go", "stop"], "experiment": ["A", "A", "B", "B"]}
    >>> tlbench.Dataset([[0.1, 2], [0.9, 3], [0.2, 5], [0.7, 4]], samples, simulated=True).experiments
    ['A', 'B']
    """

    X: Array
    samples: pd.DataFrame
    name: str = "dataset"
    tasks: Sequence[str] = ()
    covariates: Mapping[str, str] = field(default_factory=dict)
    simulated: bool = False
    space: ImageSpace | None = None
    feature_names: Sequence[str] = ()
    checked: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    """Design column → its name in the file."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Column → why it is not a feature."""
    description: str = ""
    credit: str = ""
    experiment_descriptions: Mapping[str, str] = field(default_factory=dict)
    source_options: Mapping[str, Sequence[str]] = field(
        default_factory=lambda: {"dataset": [_PLACEHOLDER_SOURCE]}, init=False
    )
    """The options that load this dataset, by their Python names; a placeholder if it was built in memory."""

    def __post_init__(self) -> None:
        X = np.asarray(self.X)
        if X.ndim != 2 or not X.size or X.dtype.kind not in "fiub":
            raise InputError(f"{self.name}: X must be a samples × features matrix of numbers, not {X.dtype} {X.shape}.")
        limits.check_count("rows", len(X), limits.MAX_ROWS)
        limits.check_count("features", X.shape[1], limits.MAX_FEATURES)
        if X.dtype not in (np.float32, np.float64):
            X = X.astype(np.float32 if X.itemsize <= 2 else float)
        self.X = X
        self.samples = standardize_samples(self.samples)
        if len(self.samples) != len(X):
            raise InputError(f"{self.name}: X has {len(X)} rows, but {len(self.samples)} samples are described.")
        self._check_finite()
        self._check_covariates()
        self.tasks = tuple(str(self.task(text)) for text in self.tasks)

    def _check_finite(self) -> None:
        # Test one row at a time, to avoid a temporary array of the size of X.
        invalid_rows = [index for index, row in enumerate(self.X) if not np.isfinite(row).all()]
        if invalid_rows:
            first_row = invalid_rows[0]
            first_column = np.flatnonzero(~np.isfinite(self.X[first_row]))[0]
            raise InputError(
                f"{self.name} has NaN or infinite features in {len(invalid_rows)} of its rows, "
                f"first at X[{first_row}, {first_column}]. Drop those features or rows, or fill them in."
            )

    def _check_covariates(self) -> None:
        for name, kind in self.covariates.items():
            one_of("categorical", "continuous").check(f"Covariate '{name}'", kind)
            if name == "label":
                raise InputError("The label cannot be a covariate: methods would see the held-out labels.")
            check_column_complete(self.samples, name)
            if kind == "continuous":
                values = pd.to_numeric(self.samples[name], errors="coerce").astype(float)
                invalid_values = self.samples[name][~np.isfinite(values)]
                if len(invalid_values):
                    raise InputError(f"Continuous covariate '{name}' holds {format_list(invalid_values)}.")
                self.samples[name] = values

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.name}: {len(self.X)} × {self.X.shape[1]}, experiments {format_list(self.experiments, 10)}>"
        )

    @property
    def experiments(self) -> list[str]:
        """The experiments' names."""
        return sort_names(self.samples["experiment"])

    @property
    def is_in_memory(self) -> bool:
        """Whether the dataset was built in Python, and not loaded from a file or by name."""
        return list(self.source_options["dataset"]) == [_PLACEHOLDER_SOURCE]

    @property
    def described_experiments(self) -> dict[str, str]:
        """The descriptions of those experiments that have rows."""
        descriptions = self.experiment_descriptions
        return {name: descriptions[name] for name in self.experiments if descriptions.get(name)}

    def task(self, text: str) -> Task:
        """Parse a task, and check it against the experiments.

        Parameters
        ----------
        text : str
            Such as "A&B->C".

        Returns
        -------
        Task
            Its `sources` and its `target`.
        """
        return parse_task(text, self.experiments)

    def with_options(self, **options: Any) -> "Dataset":
        """Resolve an ambiguity in the columns, as the options of the same names do for a file.

        Parameters
        ----------
        **options
            `column`, `covariate`, `features`, `missing` and `keep`, as in `LoadOptions`.

        Returns
        -------
        Dataset
            A new dataset, with `checked` set.

        Examples
        --------
        >>> data = tlbench.Dataset([[0.1], [0.9], [0.3]], {"label": ["go", "stop", "rest"]})
        >>> len(data.with_options(keep=["go", "stop"]).X)
        2
        """
        column_options = ColumnOptions.from_keywords(options)
        fields = {name: getattr(self, name) for name in _INHERITED_FIELDS}
        try:
            data = ingest_matrix(Dataset, self.X, dict(self.samples.items()), self.name, column_options, fields)
        except AmbiguousInputError as error:
            option_values = column_options.format_values()
            raise error.to_python_error({name: option_values[name] for name in options}) from None
        return apply_roles(data, column_options.column, column_options.covariate)

    def fingerprint(self) -> str:
        """Compute a digest of the features and of the columns that every sweep reads.

        Returns
        -------
        str
        """
        digest = hashlib.sha256(repr((self.X.shape, self.X.dtype.str, sorted(self.covariates.items()))).encode())
        for row in self.X:
            digest.update(np.ascontiguousarray(row).data)
        for name in sorted(self.samples.columns.intersection([*DESIGN_COLUMNS, *self.covariates])):
            # Hash ids by the groups that they form, so that `01` and `1` give the same fingerprint.
            column = encode_names(self.samples[name]) if name in ("subject", "run") else self.samples[name]
            digest.update(repr((name, column.tolist())).encode())
        return digest.hexdigest()[:16]

    def within(self, region: Array) -> "Dataset":
        """Keep the voxels of a region.

        Parameters
        ----------
        region : (x, y, z) boolean

        Returns
        -------
        Dataset
        """
        assert self.space
        feature_mask = region[self.space.mask]
        if feature_mask.all():
            return self
        return replace(self, X=self.X[:, feature_mask], space=self.space._replace(mask=self.space.mask & region))

    @staticmethod
    def stack(parts: Sequence["Dataset"]) -> "Dataset":
        """Join datasets with the same features. For images, keep the voxels that are in all of them.

        Parameters
        ----------
        parts : sequence of Dataset

        Returns
        -------
        Dataset
        """
        if len(parts) == 1:
            return parts[0]
        parts = _intersect_spaces(parts)
        first = parts[0]
        for part in parts[1:]:
            _check_same_columns(first, part)
        stacked_name = "+".join(part.name for part in parts)
        if len(parts) > _MAX_JOINED_NAMES:
            stacked_name = f"{first.name}+{len(parts) - 1} more"
        return replace(
            first,
            X=np.vstack([part.X for part in parts]),
            samples=pd.concat([part.samples for part in parts]),
            name=stacked_name,
            simulated=any(part.simulated for part in parts),
            checked=all(part.checked for part in parts),
            left_out={name: reason for part in parts for name, reason in part.left_out.items()},
            description=" ".join(dict.fromkeys(part.description for part in parts if part.description)),
            credit=" ".join(dict.fromkeys(part.credit for part in parts if part.credit)),
            experiment_descriptions={name: text for part in parts for name, text in part.described_experiments.items()},
        )


def _intersect_spaces(parts: Sequence[Dataset]) -> Sequence[Dataset]:
    """Restrict image datasets to their common voxels. Raise an InputError if they are in different spaces."""
    first = parts[0]
    if not first.space:
        return parts
    for part in parts[1:]:
        difference = first.space.describe_difference(part.space) if part.space else None
        if difference:
            raise InputError(f"{part.name} is in another space than {first.name}: {difference}.")
    common_mask = np.logical_and.reduce([part.space.mask for part in parts if part.space])
    return [part.within(common_mask) if part.space else part for part in parts]


def _check_same_columns(first: Dataset, second: Dataset) -> None:
    if second.X.shape[1] != first.X.shape[1] or list(second.feature_names) != list(first.feature_names):
        raise InputError(
            f"{second.name} has other features ({second.X.shape[1]}) than {first.name} ({first.X.shape[1]})."
        )
    unmatched_columns = set(DESIGN_COLUMNS) & (set(second.samples) ^ set(first.samples))
    if unmatched_columns:
        raise InputError(f"Only one of {first.name} and {second.name} has a '{min(unmatched_columns)}' column.")
