"""Half-samples of a task's subjects, which are the bootstrap's resamples.

They are drawn without replacement. With far more voxels than rows, a duplicate of a subject barely changes a fit, so
resamples with replacement vary too little and inflate z.

The Monte Carlo error of independent halves is shared by all voxels, and near the false-discovery threshold it decides
between hundreds of voxels and none. So all halves are enumerated if they are few. Otherwise they are balanced, as in
balanced repeated replication: each unit is in half of them, and all pairs of a stratum's units co-occur about equally
often. A linear statistic then has nearly the mean and variance that all halves would give.
"""

from collections.abc import Iterator
from itertools import combinations, islice
from math import comb

import numpy as np
import pandas as pd

from tlbench.datasets.samples import compute_group_codes
from tlbench.exceptions import InputError
from tlbench.models.confounds import Confounds
from tlbench.solvers.groups import build_contingency_table, combine_codes, split_indices_by_group
from tlbench.utils.arrays import Array

MIN_UNITS_PER_CLASS = 6
_MAX_ENUMERATED_UNITS = 20
_MIN_BALANCED_RESAMPLES_PER_UNIT = 4
_MIN_UNITS_PER_SITE = 4


class HalfSampleResampler:
    """A sampler of stratified halves of the units, such as subjects, without replacement.

    Parameters
    ----------
    samples : DataFrame
        The n rows of a fit.
    y : (n,)
        Class codes, with -1 where the fit uses no label.
    classes : list of str
    group_by : str
        The preferred unit. If it has a single labelled group, the unit is the subject, the run or the row.
    confounds : Confounds, optional
        The confounds that are regressed out of each resample.
    """

    def __init__(
        self, samples: pd.DataFrame, y: Array, classes: list[str], group_by: str, confounds: Confounds | None = None
    ) -> None:
        self._y = y
        labeled_samples = samples[y >= 0]
        unit_columns = [
            name for name in (group_by, "subject", "run") if name in samples and labeled_samples[name].nunique() > 1
        ]
        if unit_columns:
            self.unit = unit_columns[0]
            self._unit_codes = combine_codes(compute_group_codes(samples, self.unit))
        else:
            self.unit = "row"
            self._unit_codes = np.arange(len(samples))

        unit_counts = [len(np.unique(self._unit_codes[y == code])) for code in range(len(classes))]
        if min(unit_counts) < MIN_UNITS_PER_CLASS:
            hint = " --group-by run resamples runs instead." if "run" in unit_columns and self.unit != "run" else ""
            raise InputError(
                f"--bootstrap needs at least {MIN_UNITS_PER_CLASS} {self.unit}s with each class, and "
                f"'{classes[np.argmin(unit_counts)]}' has {min(unit_counts)}.{hint}"
            )
        self.degrees_of_freedom = min(unit_counts) - 1  # Conservative for groups of unequal size and variance.

        # A stratum holds the units that have the same classes in the same experiments.
        condition_codes = combine_codes(compute_group_codes(samples, "experiment"), y)
        self._unit_count = int(self._unit_codes.max()) + 1
        if confounds:
            if self._unit_count >= _MIN_UNITS_PER_SITE * (confounds.group_codes.max() + 1):
                condition_codes = combine_codes(condition_codes, confounds.group_codes)
            residual_count = (y >= 0).sum() - np.linalg.matrix_rank(confounds.matrix[y >= 0]) - 1
            self.degrees_of_freedom = max(min(self.degrees_of_freedom, int(residual_count)), 1)
        has_condition = build_contingency_table(self._unit_codes, condition_codes) > 0
        _, stratum_codes = np.unique(has_condition, axis=0, return_inverse=True)
        self._strata = split_indices_by_group(stratum_codes.ravel())

    def count_resamples(self, requested_count: int) -> int:
        """Return how many resamples to draw: at most all distinct halves, and whole pairs if they are balanced."""
        if self._is_exhaustive(requested_count):
            return self._count_halves()
        return requested_count - requested_count % 2 if self.is_balanced(requested_count) else requested_count

    def is_balanced(self, resample_count: int) -> bool:
        """Return whether `resample_count` suffices to match the means and covariances of all halves."""
        min_count = _MIN_BALANCED_RESAMPLES_PER_UNIT * self._unit_count
        return self._is_exhaustive(resample_count) or resample_count >= min_count

    def draw_resamples(self, resample_count: int, seed: int) -> Iterator[Array]:
        """Yield the row indices of at most `resample_count` half-samples, each of which has every class."""
        rng = np.random.default_rng(seed)
        if self._is_exhaustive(resample_count):
            halves = self._enumerate_halves()
        elif self.is_balanced(resample_count):
            halves = self._draw_balanced_halves(rng)
        else:
            halves = self._draw_independent_halves(rng)
        for is_selected in islice(halves, resample_count):
            yield np.flatnonzero(is_selected[self._unit_codes])

    def _list_half_sizes(self) -> list[int]:
        return sorted({self._unit_count // 2, (self._unit_count + 1) // 2})

    def _count_halves(self) -> int:
        return sum(comb(self._unit_count, size) for size in self._list_half_sizes())

    def _is_exhaustive(self, resample_count: int) -> bool:
        is_enumerable = len(self._strata) == 1 and self._unit_count <= _MAX_ENUMERATED_UNITS
        return is_enumerable and self._count_halves() <= resample_count

    def _enumerate_halves(self) -> Iterator[Array]:
        units = np.arange(self._unit_count)
        for size in self._list_half_sizes():
            for selected_units in combinations(units, size):
                yield np.isin(units, selected_units)

    def _has_every_class(self, is_selected: Array) -> bool:
        return bool(np.isin(range(self._y.max() + 1), self._y[is_selected[self._unit_codes]]).all())

    def _draw_independent_halves(self, rng: np.random.Generator) -> Iterator[Array]:
        """Yield masks (units,) of random halves. One that lacks a class is redrawn."""
        while True:
            # Taking every second unit rounds odd strata up and down in turn, so each unit has probability 1/2.
            shuffled_strata = [rng.permutation(self._strata[index]) for index in rng.permutation(len(self._strata))]
            is_selected = np.zeros(self._unit_count, bool)
            is_selected[np.concatenate(shuffled_strata)[rng.integers(2) :: 2]] = True
            if self._has_every_class(is_selected):
                yield is_selected

    def _draw_balanced_halves(self, rng: np.random.Generator) -> Iterator[Array]:
        """Yield masks (units,) of halves and their complements, each pair nearly orthogonal to the earlier ones."""
        cooccurrences = np.zeros((self._unit_count, self._unit_count))
        for is_selected in self._draw_independent_halves(rng):
            if not self._has_every_class(~is_selected):
                continue
            signs = np.where(is_selected, 1.0, -1.0)
            # Swaps within a stratum retain the classes of both halves.
            for stratum in self._strata:
                _minimize_overlap(signs, cooccurrences, rng.permutation(stratum))
            cooccurrences += np.outer(signs, signs)
            np.fill_diagonal(cooccurrences, 0)
            yield signs > 0
            yield signs < 0


def _minimize_overlap(signs: Array, cooccurrences: Array, stratum: Array) -> None:
    """Swap units of `stratum` between the halves, in place, to a local minimum of `signs @ cooccurrences @ signs`."""
    gradient = cooccurrences @ signs
    selected_units = stratum[signs[stratum] > 0]
    omitted_units = stratum[signs[stratum] < 0]
    while selected_units.size and omitted_units.size:
        # A quarter of the change that each swap causes, given that the diagonal of `cooccurrences` is 0.
        changes = gradient[omitted_units] - gradient[selected_units, None]
        changes -= 2 * cooccurrences[np.ix_(selected_units, omitted_units)]
        row, column = np.unravel_index(changes.argmin(), changes.shape)
        if changes[row, column] >= 0:
            return
        removed_unit = selected_units[row]
        added_unit = omitted_units[column]
        selected_units[row] = added_unit
        omitted_units[column] = removed_unit
        signs[[removed_unit, added_unit]] *= -1
        gradient += 2 * (cooccurrences[added_unit] - cooccurrences[removed_unit])
