"""The values that a task predicts, and the type of prediction problem that they pose."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from tlbench.datasets.samples import as_text, encode_names, is_number_text, sort_names
from tlbench.exceptions import InputError, format_list
from tlbench.utils.arrays import Array

UNLABELLED_CODE = -1


class ProblemType(StrEnum):
    """The type of a prediction problem, with the defaults and statistics that depend on it."""

    CLASSIFICATION = "classification"

    @property
    def default_metric(self) -> str:
        """The name of the metric that a search optimises by default."""
        return "balanced_accuracy"

    def compute_baseline(self, values: Array) -> float:
        """Return the score of the best constant prediction of `values`: the fraction in the largest class."""
        return float(np.bincount(values).max() / len(values))

    def compute_strata(self, values: Array) -> Array:
        """Return codes 0, 1, ... of the groups of `values` whose proportions splits preserve: the classes."""
        return values


def infer_problem_type(labels: pd.Series) -> ProblemType:
    """Infer the problem type from labels as text. Raise an InputError if they look continuous."""
    counts = labels.value_counts()
    row_count = counts.sum()
    is_numeric = all(map(is_number_text, counts.index))
    has_uneven_counts = len(counts) > 10 and (counts.min() < 3 or counts.max() > 3 * counts.min())
    is_mostly_distinct = len(counts) > max(4, row_count / 2)
    if is_numeric and (has_uneven_counts or is_mostly_distinct):
        raise InputError(
            f"The label looks continuous: {len(counts)} different numbers, such as {format_list(counts.index, 3)}, in "
            f"{row_count} rows. tlbench classifies: cut it into classes, or name another with --column label=NAME."
        )
    return ProblemType.CLASSIFICATION


@dataclass(frozen=True, eq=False)
class Targets:
    """The encoded labels of a task's rows, with a mask of the rows that have one.

    Attributes
    ----------
    values : (n,)
        Class codes, which index `classes`. They are 0, and have no meaning, on unlabelled rows.
    is_labelled : (n,) boolean
    classes : tuple of str
        The class names, in natural order.
    sign : int
        The factor, 1 or -1, that makes positive decision values stand for the positive class.
    problem_type : ProblemType
    """

    values: Array
    is_labelled: Array
    classes: tuple[str, ...]
    sign: int = 1
    problem_type: ProblemType = ProblemType.CLASSIFICATION

    @classmethod
    def from_labels(cls, labels: pd.Series, problem_type: ProblemType = ProblemType.CLASSIFICATION) -> Self:
        """Encode a column of labels, which is empty on unlabelled rows."""
        classes = sort_names(filter(None, map(as_text, labels.unique().tolist())))
        return replace(cls.from_codes(encode_names(labels)), classes=tuple(classes), problem_type=problem_type)

    @classmethod
    def from_codes(cls, codes: Array) -> Self:
        """Wrap class codes (n,) that are -1 on unlabelled rows. Each class is named by its code."""
        classes = tuple(str(code) for code in range(codes.max() + 1))
        return cls(np.maximum(codes, 0), codes != UNLABELLED_CODE, classes)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def codes(self) -> Array:
        """(n,) class codes that are -1 on unlabelled rows, as pipelines take them."""
        return np.where(self.is_labelled, self.values, UNLABELLED_CODE)

    @property
    def baseline(self) -> float:
        """The score of the best constant prediction of the labelled rows."""
        return self.problem_type.compute_baseline(self.values[self.is_labelled])

    @cached_property
    def strata(self) -> Array:
        """(n,) codes of the groups whose proportions splits preserve. They are 0 on unlabelled rows."""
        strata = np.zeros(len(self), int)
        strata[self.is_labelled] = self.problem_type.compute_strata(self.values[self.is_labelled])
        return strata

    @property
    def labelled_strata(self) -> Array:
        """The `strata` of the labelled rows only."""
        return self.strata[self.is_labelled]

    def take(self, rows: Array) -> Self:
        """Return the targets of `rows`, which are indices or a mask. The classes and their codes are unchanged."""
        return replace(self, values=self.values[rows], is_labelled=self.is_labelled[rows])

    def keep_labels(self, keep_mask: Array) -> Self:
        """Return targets of the same length in which the rows outside `keep_mask` (n,) are unlabelled."""
        return replace(self, values=np.where(keep_mask, self.values, 0), is_labelled=self.is_labelled & keep_mask)

    def select_positive_class(self, positive: str | None, task_name: str) -> Self:
        """Return targets whose `sign` makes positive decision values stand for the class `positive`.

        The class codes are unchanged, and so are folds and ties. `task_name` is used in error messages.
        """
        if positive is None:
            return self
        if str(positive) not in self.classes:
            raise InputError(
                f"--positive names '{positive}', but the classes of {task_name} are {format_list(self.classes)}."
            )
        if len(self.classes) > 2:
            raise InputError(
                f"--positive applies to two classes. {task_name} has {len(self.classes)}, "
                "and each gets its own decision value."
            )
        return replace(self, sign=1 if str(positive) == self.classes[1] else -1)


def as_targets(y: Targets | Array) -> Targets:
    """Return `y` as Targets. An array holds class codes that are -1 on unlabelled rows."""
    return y if isinstance(y, Targets) else Targets.from_codes(y)
