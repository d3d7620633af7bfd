"""The structural types on which ingestion depends.

`Dataset.with_options` is built on ingestion, and `LoadOptions` refers to `Dataset`. Ingestion therefore imports
neither class, and states here what it needs of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import Field
from typing import Any, ClassVar, Protocol, TypeVar

import pandas as pd

from tlbench.datasets.space import ImageSpace
from tlbench.utils.arrays import Array

Pairs = Mapping[str, str] | Sequence[str] | str
"""A mapping, or its items as one or more texts `KEY=VALUE`."""


class DatasetLike(Protocol):
    """A dataclass with the fields of `Dataset` that ingestion reads and replaces."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    X: Array
    samples: pd.DataFrame
    name: str
    tasks: Sequence[str]
    covariates: Mapping[str, str]
    space: ImageSpace | None
    feature_names: Sequence[str]
    headers: Mapping[str, str]
    left_out: Mapping[str, str]
    experiment_descriptions: Mapping[str, str]


DatasetT = TypeVar("DatasetT", bound=DatasetLike)


class IngestionOptions(Protocol):
    """A dataclass with the fields of `LoadOptions` that select rows and assign roles to columns."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def keep(self) -> Sequence[str]: ...

    @property
    def features(self) -> Sequence[str]: ...

    @property
    def missing(self) -> Sequence[str]: ...

    @property
    def column(self) -> Pairs: ...

    @property
    def covariate(self) -> Pairs: ...

    @property
    def columns(self) -> Mapping[str, str]: ...

    @property
    def conditions(self) -> Mapping[str, Mapping[str, str]]: ...

    @property
    def covariates(self) -> Mapping[str, str]: ...

    @property
    def for_model(self) -> object: ...
