"""The fitted pipeline, which serves a sweep's folds, `fit` and `predict` alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tlbench.exceptions import FitError
from tlbench.methods.base import Linear, Method, Part, RowFunction
from tlbench.methods.classifiers import FittedClassifier, Shape
from tlbench.methods.grids import Parameters
from tlbench.methods.preprocessing import Compress, Zscore
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.linalg.kernels import compute_inner_products
from tlbench.utils.arrays import Array

Value = TypeVar("Value")


class _LockFreeCachedProperty(Generic[Value]):
    """A `cached_property` without the lock that Python 3.11 shares between instances, which would serialise fits."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> Value:
        value = self._compute(instance)
        vars(instance)[self._compute.__name__] = value
        return value


@dataclass(frozen=True, eq=False)
class FittedPart:
    """A step or method bound to its training rows. It is fitted lazily, so a cached output needs no fit."""

    part: Part
    rows: Rows
    labels: Labels | None
    parameters: Parameters

    @_LockFreeCachedProperty
    def function(self) -> RowFunction:
        """The function that the part's `fit` returns."""
        return self.part.fit(self.rows, self.labels, **self.parameters)

    @_LockFreeCachedProperty
    def output(self) -> Array:
        """The output on the training rows. That of an unsupervised part is shared between folds."""
        if self.labels is not None:
            return self(self.rows)
        return self.rows.once(("part output", repr(self.parameters)), lambda: self(self.rows))

    def __call__(self, rows: Rows) -> Array:
        """Return the validated output on `rows`."""
        output = np.asarray(self.function(rows))
        if isinstance(self.part, Method):
            subject = f"Method '{self.part.name}'"
            shapes = self.part.classifier_head.list_input_shapes(len(rows), len(self.rows))
        else:
            subject = f"Step '{self.part.name}'"
            shapes = [(len(rows), "features")]
        if output.dtype.kind not in "fiub" or not any(_has_shape(output, shape) for shape in shapes):
            expected_shapes = " or ".join(map(str, shapes)).replace("'", "")
            raise FitError(
                f"{subject} returned {output.dtype} values of shape {output.shape}; "
                f"expected real numbers of shape {expected_shapes}."
            )
        if not np.isfinite(output).all():
            raise FitError(f"{subject} returned NaN or infinite values.")
        return output

    def transform_training_rows(self) -> Rows:
        """Return the training rows as the next part receives them, with the same cache."""
        if isinstance(self.part, Method):
            return self.rows
        labels_key = None if self.labels is None else self.labels.key()
        return self.rows.after(
            (repr(self.parameters), labels_key),
            X=_to_floating_point(self.output),
            n_features=self._count_features(self.rows, self.output),
            noise=self._transform_noise(),
        )

    def transform_new_rows(self, new_rows: Rows) -> Rows:
        """Return `new_rows` as the part after this step receives them."""
        output = self(new_rows)
        return replace(new_rows, X=_to_floating_point(output), n_features=self._count_features(new_rows, output))

    def _count_features(self, input_rows: Rows, output: Array) -> int:
        """Return the number of features of `output` before any compression."""
        if isinstance(self.part, Compress) or output.shape[1] == input_rows.X.shape[1]:
            return input_rows.n_features
        return output.shape[1]

    def _transform_noise(self) -> Array | None:
        """Return the reference noise for the output's features, or None if this step creates new features."""
        if self.rows.noise is None or not getattr(self.part, "keeps_units", False):
            return None
        if isinstance(self.part, Compress):
            return self.rows.once("compressed noise", lambda: getattr(self.function, "noise", self.rows.noise))
        return self.rows.noise


def _to_floating_point(array: Array) -> Array:
    return array if array.dtype.kind == "f" else array.astype(float)


def _has_shape(array: Array, shape: Shape) -> bool:
    if array.ndim != len(shape) or array.size == 0:
        return False
    return all(isinstance(expected, str) or size == expected for size, expected in zip(array.shape, shape))


class Weights(NamedTuple):
    """A linear decision function, in the units of the input or, with z-scoring, of the z-scores."""

    weights: Array  # (k, features)
    intercept: Array  # (k,)

    def __call__(self, X: Array) -> Array:
        return compute_inner_products(X, self.weights) + self.intercept


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """The fitted parts of a pipeline, and its fitted classifier head."""

    parts: Sequence[FittedPart]
    classifier: FittedClassifier

    @property
    def output(self) -> Array:
        """The method's output on its training rows."""
        return self.parts[-1].output

    @_LockFreeCachedProperty
    def decisions(self) -> Array:
        """The decision values (rows, k) of the method's training rows. k is 1 for two classes."""
        return self.classifier.decision_function(self.output)[0, 0]

    def __call__(self, new_rows: Rows) -> Array:
        """Return the decision values (q, k) of `new_rows`."""
        for step in self.parts[:-1]:
            new_rows = step.transform_new_rows(new_rows)
        return self.classifier.decision_function(self.parts[-1](new_rows))[0, 0]

    def compute_independent_decisions(self, new_rows: Rows) -> Array:
        """Return the decision values (q, k) of `new_rows`, each computed independently of the other rows."""
        if all(fitted_part.part.row_wise for fitted_part in self.parts):
            return self(new_rows)
        return np.vstack([self(new_rows.take(np.array([index]))) for index in range(len(new_rows))])

    @property
    def _weighted_parts(self) -> Sequence[FittedPart]:
        """The parts that the weights cover. Z-scoring differs between groups, so the weights apply to its output."""
        return self.parts[1:] if isinstance(self.parts[0].part, Zscore) else self.parts

    def get_feature_rows(self) -> Rows:
        """Return the method's training rows, with the features to which the weights apply."""
        rows = self._weighted_parts[0].rows
        return rows if len(rows) == len(self.output) else rows.take(rows.is_target)

    def compute_weights(self) -> Weights | None:
        """Return the weights, or None if a part is not linear. A varying offset is averaged over the target."""
        weights = self.classifier.weights
        if weights is None:
            return None
        for fitted_part in reversed(self._weighted_parts):
            if not isinstance(fitted_part.function, Linear):
                return None
            weights = fitted_part.function.times(weights)
        rows = self.get_feature_rows()
        offsets = self.decisions - compute_inner_products(rows.X, weights.T)
        target_offsets = offsets[rows.is_target | ~rows.is_target.any()]  # All rows, if none is of the target.
        return Weights(weights.T, target_offsets.mean(axis=0))

    def compute_exact_weights(self) -> Weights | None:
        """Return the weights if, with a single intercept, they reproduce the decision values. Otherwise None."""
        if any(getattr(fitted_part.function, "offset_varies", False) for fitted_part in self.parts):
            return None
        return self.compute_weights()
