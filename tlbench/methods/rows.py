"""The inputs of a method: a task's rows without labels and, separately, the training labels."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tlbench.methods.cache import ResultCache
from tlbench.solvers.groups import to_dense
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.utils import limits
from tlbench.utils.arrays import Array

Value = TypeVar("Value")

_ROW_ARRAY_FIELDS = ("X", "is_target", "experiment", "subject", "nuisance")
_MAX_CACHED_KERNELS = 50


class Labels(NamedTuple):
    """The training labels.

    Attributes
    ----------
    mask : (n,)
        True on the labelled rows.
    y : (mask.sum(),)
        The class codes 0, 1, ... of `rows.X[mask]`, and of no other row.
    """

    mask: Array
    y: Array

    def key(self) -> bytes:
        """Return a cache key that identifies these labels.

        Returns
        -------
        bytes
        """
        return self.mask.tobytes() + self.y.tobytes()


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of a task, in any order. The arrays are read-only, because folds share them.

    Attributes
    ----------
    X : (n, d)
        Preprocessed features, or coordinates with the same inner products.
    is_target : (n,)
        True on the target experiment's rows.
    experiment, subject : (n,)
        Integer codes. Subjects are all 0 if the data has no subject column.
    covariates : (n, r)
        One-hot experiment and subject columns, then the declared covariates. It excludes groups of one row,
        and columns within whose groups the label is constant.
    nuisance : (n, r)
        The same matrix, sparse if it is large. `covariates` is computed from it on each access.
    n_features : int
        The number of features before any compression.
    design : mapping of str to (n,)
        Design columns by name, such as `rows.design["site"]`: strings, or floats if continuous.
    confounds : tuple of str
        The names in `design` of the site and the declared covariates.
    noise : (r, d) or None
        With `--reference`, for parts that set `uses_reference`: orthogonal rows R, of mean squared norm 1, such that
        RᵀR is the covariance of other studies' noise.
    """

    X: Array
    is_target: Array
    experiment: Array
    subject: Array
    nuisance: Any
    n_features: int
    design: Mapping[str, Array] = field(default_factory=dict)
    confounds: tuple[str, ...] = ()
    noise: Array | None = None

    def __post_init__(self) -> None:
        attributes = vars(self)  # The dataclass is frozen.
        for name in (*_ROW_ARRAY_FIELDS, "noise"):
            attributes[name] = _to_read_only(attributes[name])
        attributes["design"] = {name: _to_read_only(column) for name, column in self.design.items()}
        attributes["_cache"] = ResultCache(compute_cache_capacities(len(self), self.X.shape[1], self.X.itemsize))
        attributes["_history"] = ()

    def arguments(self) -> tuple[Any, ...]:
        """Return the constructor arguments that rebuild these rows with an empty cache.

        Returns
        -------
        tuple
        """
        return tuple(getattr(self, row_field.name) for row_field in fields(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, self.arguments()

    def __len__(self) -> int:
        return len(self.X)

    @property
    def covariates(self) -> Array:
        """The covariates (n, r) as a dense matrix."""
        return _to_read_only(to_dense(self.nuisance))

    @property
    def cell(self) -> Array:
        """The codes (n,) of the experiment × subject cells, or of the experiments if each cell has one label."""
        return np.unique(self.design["cell"], return_inverse=True)[1]

    def take(self, index: Array) -> "Rows":
        """Select rows. The result has an empty cache.

        Parameters
        ----------
        index : array
            Indices, or a boolean mask.

        Returns
        -------
        Rows
        """
        return replace(self, **self._slice_fields(index))

    def part(self, mask: Array) -> "Rows":
        """Select rows like `take`, but share the cache. Use it for a subset that recurs.

        Parameters
        ----------
        mask : (n,) boolean

        Returns
        -------
        Rows
        """
        if mask.all():
            return self
        return self.after(("part", mask.tobytes()), **self._slice_fields(mask))

    def _slice_fields(self, index: Array) -> dict[str, Any]:
        sliced_fields = {name: getattr(self, name)[index] for name in _ROW_ARRAY_FIELDS}
        sliced_fields["design"] = {name: _to_read_only(column[index]) for name, column in self.design.items()}
        return sliced_fields

    def after(self, event: Hashable, **changes: Any) -> "Rows":
        """Return a copy with `changes`. It shares the cache, but only the entries stored after the same events.

        Parameters
        ----------
        event : hashable
            Identifies the transformation of the rows.
        **changes
            Attributes and their new values.

        Returns
        -------
        Rows
        """
        derived_rows = object.__new__(Rows)
        attributes = vars(derived_rows)
        attributes.update(vars(self))
        for name, value in changes.items():
            attributes[name] = _to_read_only(value) if name in _ROW_ARRAY_FIELDS else value
        attributes["_history"] = (*attributes["_history"], event)
        return derived_rows

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, and cache it for the other folds of the task.

        A cached value is returned only to the same method, on the same rows, for the same `key`. As a safeguard against
        an incomplete `key`, `compute` must also have the same code, and close over the same numbers, strings and
        labels.

        Parameters
        ----------
        key : hashable
            Names the computation and every parameter on which it depends.
        compute : callable
            Takes no arguments.

        Returns
        -------
        object
            The result of `compute`.
        """
        attributes = vars(self)
        full_key = (attributes["_history"], key, _get_closure_key(compute))
        return attributes["_cache"].get_or_compute(full_key, compute, kernel_bytes=8 * len(self) ** 2)


def _to_read_only(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    if not array.flags.aligned:
        # An array from another worker may be unaligned, and NumPy would then copy it on every use.
        array = array.copy()
    view = array.view()
    view.flags.writeable = False
    return view


def _get_closure_key(compute: Callable[[], object]) -> Hashable:
    """Return the code of `compute` and the primitives and labels in its closure, which a plugin's key may omit."""
    values = [cell.cell_contents for cell in getattr(compute, "__closure__", None) or ()]
    primitives = [value for value in values if isinstance(value, str | int | float | None)]
    label_keys = [value.key() for value in values if isinstance(value, Labels)]
    return getattr(compute, "__code__", None), *primitives, *label_keys


def compute_cache_capacities(row_count: int, feature_count: int, itemsize: int) -> list[float]:
    """Return the capacity in bytes of each pool of the rows' cache.

    The cache holds the steps' outputs and, if the memory per core allows, 50 rows × rows matrices. For tall data the
    two have separate pools, and the first holds a single output, because fits then take far longer than steps.
    """
    memory_per_core = limits.get_total_memory() / limits.get_cpu_count()
    kernel_capacity = max(256e6, min(_MAX_CACHED_KERNELS * 8 * row_count**2, memory_per_core / 4))
    output_bytes = row_count * feature_count * itemsize
    if is_tall(row_count, feature_count):
        return [max(output_bytes + 16e6, 64e6), kernel_capacity]
    return [3 * output_bytes + kernel_capacity]
