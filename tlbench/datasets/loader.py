"""The contract of a dataset loader."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tlbench.config import ReadOptions, format_arguments, format_values
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.roles import format_column_option, parse_covariate_kinds
from tlbench.datasets.space import ImageSpace
from tlbench.utils.options import to_strings

Source: TypeAlias = str | os.PathLike[str]


class ModelInput(NamedTuple):
    """The features that a saved model expects."""

    space: ImageSpace | None
    feature_names: Sequence[str]


@dataclass(frozen=True)
class LoadOptions(ReadOptions):
    """How to read a dataset. `load_dataset` takes these as keywords, and a `Loader` is handed them.

    Parameters
    ----------
    mask : path or callable
        An image that marks the region of interest, or a function that marks its voxels in a space.
    mask_labels : sequence of int
        If the mask is an atlas, the values to keep.
    labels : path
        The table that describes the volumes of a 4-D image, or a VTC's protocol.
    keep : sequence of str
        The labels to keep. Unlabelled rows are always kept.
    features : sequence of str
        A table's feature columns, as names or patterns such as `voxel_*`. `!NAME` leaves one out, `+NAME` adds one.
    missing : sequence of str
        Values that stand for a missing one, such as `-9999`. "none" says that no other value does.
    column : dict, or list of "ROLE=NAME"
        Role → the column that has it, such as `{"experiment": "site"}`. "none" drops a role.
        `ignore=NAME`, which may be repeated, declares that a column says nothing about the design.
    covariate : list or dict
        Columns that are covariates, or these → "categorical" or "continuous".
    mirror : address or directory
        Where to take downloads from. Default: $TLBENCH_MIRROR, else the public address.
    columns : dict
        Standard column name → the table's.
    conditions : dict
        Experiment, or EVERY_EXPERIMENT → the conditions to keep → their labels.
    covariates, bids, brainvoyager : dict
        A description's tables of these names.
    for_model : ModelInput
        Set by tlbench when the data is to be predicted: labels are then optional.
    load_nested : callable
        Set by tlbench, for a loader whose file names further sources.
    """

    # The options that only a TOML description has.
    columns: Mapping[str, str] = field(default_factory=dict)
    conditions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    covariates: Mapping[str, str] = field(default_factory=dict)
    bids: Mapping[str, Any] = field(default_factory=dict)
    brainvoyager: Mapping[str, Any] = field(default_factory=dict)

    # Set by tlbench itself.
    for_model: ModelInput | None = None
    load_nested: "Callable[[Sequence[str], LoadOptions], Dataset] | None" = None

    def __post_init__(self) -> None:
        for name in ("keep", "features", "missing"):
            object.__setattr__(self, name, to_strings(getattr(self, name)))

    def to_dict(self) -> dict[str, list[str]]:
        """Return the options that change the data, each as a list of texts.

        Returns
        -------
        dict
        """
        options = self.get_changed_options() | {
            "mask": None if callable(self.mask) else self.mask,
            "column": format_column_option(self.column),
            "covariate": parse_covariate_kinds(self.covariate),
            "mirror": None,
        }
        texts = {field.name: format_values(options.get(field.name)) for field in self.list_options()}
        return {name: values for name, values in texts.items() if values}

    def arguments(self) -> list[str]:
        """Return the options that change the data, as command-line arguments.

        Returns
        -------
        list of str
        """
        return format_arguments(self.to_dict())


class Loader:
    """Offers one dataset by `name` or, if it lists `suffixes`, reads the files that end in them.

    Attributes
    ----------
    name, summary : str
        Shown by `tlbench datasets`.
    suffixes : tuple of str
    selects : bool
        True if `load` itself applies the mask and the choice of conditions. Otherwise tlbench does, afterwards.
    """

    name: str
    summary: str = ""
    suffixes: tuple[str, ...] = ()
    selects: bool = False

    def claims(self, source: str) -> bool:
        """Return whether this loader reads a source.

        Parameters
        ----------
        source : str
            A name or a path, as given to `--dataset`.

        Returns
        -------
        bool
        """
        if self.suffixes:
            return source.lower().endswith(self.suffixes) and Path(source).is_file()
        return source == self.name

    def load(self, source: str, options: LoadOptions) -> Dataset:
        """Read a source. Every subclass defines this.

        Parameters
        ----------
        source : str
            A name or a path, as given to `--dataset`.
        options : LoadOptions

        Returns
        -------
        Dataset
        """
        raise NotImplementedError
