"""A sequence of steps and a method, searched and fitted as one estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tlbench.exceptions import InputError
from tlbench.methods.base import Method, Part, Step
from tlbench.methods.classifiers import EMBEDDING_WIDTH
from tlbench.methods.fitted import FittedPart, FittedPipeline
from tlbench.methods.grids import Parameters, Stage, group_candidates
from tlbench.methods.identity import Identity, compute_identity
from tlbench.methods.preprocessing import Compress, Scale
from tlbench.methods.rows import Labels, Rows
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.utils import fit_counter
from tlbench.utils.arrays import Array

Result = TypeVar("Result")


class Pipeline:
    """Preprocessing, steps, a method and the method's classifier head. `tlbench.pipeline` builds one.

    The names of a step's parameters have the step's name as a prefix, as in `center.by`.

    Attributes
    ----------
    named_steps : sequence of Step
        The steps in the pipeline's name.
    steps : list of Step
        `named_steps`, followed by those that the method requires.
    parts : list of Part
        Everything that is fitted, in order: also preprocessing, rescaling, compression and the method.
    """

    def __init__(self, steps: Sequence[Step], method: Method, preprocessing: Sequence[Step] = ()) -> None:
        self.name = "+".join(part.name for part in (*steps, method))
        self.named_steps = steps
        self.method = method
        self.preprocessing = preprocessing
        required_names = [step.name for step in method.steps]
        self.steps = [*(step for step in steps if step.name not in required_names), *method.steps]

        self.parts = _assemble_parts(preprocessing, self.steps, method)
        self.inner_products = all(part.inner_products for part in self.parts)
        self._first_declared_index = self.parts.index([*self.steps, method][0])

        parts_with_reference = _find_parts_with_reference(self.steps, method)
        self.uses_reference = any(part.uses_reference for part in parts_with_reference)
        self.needs_reference = any(part.needs_reference for part in self.parts)
        for part in self.parts:
            if part.needs_reference and part not in parts_with_reference:
                blocking_name = parts_with_reference[-1].name
                raise InputError(f"{part.name} must come before {blocking_name}, which changes the features.")

        head = method.classifier_head
        self._head_parameter_names = _list_head_parameters(method)
        self.defaults = {name: head.defaults[name] for name in self._head_parameter_names}
        self.allowed = {name: head.allowed[name] for name in self._head_parameter_names}
        for part in (*self.steps, method):
            self.defaults.update(self._add_prefix(part, part.defaults))
            self.allowed.update(self._add_prefix(part, part.allowed))

    def get_prefix(self, part: Part) -> str:
        """Return the prefix of the names of the parameters of `part`."""
        return "" if part is self.method else f"{part.name}."

    def _add_prefix(self, part: Part, values: Mapping[str, Any]) -> dict[str, Any]:
        return {self.get_prefix(part) + name: value for name, value in values.items()}

    @cached_property
    def identities(self) -> list[Identity]:
        """The identity of each of `parts`."""
        return [compute_identity(part) for part in self.parts]

    @property
    def stages(self) -> list[Stage]:
        """The search stages. Each step's first stage is merged into the method's first, and its others come last."""
        first_stage, *later_stages = list(self.method.search_stages()) or [{}]
        for step in self.steps:
            step_stages = [self._add_prefix(step, stage) for stage in step.stages]
            if step_stages:
                first_stage = {**first_stage, **step_stages[0]}
            later_stages += step_stages[1:]
        return [stage for stage in (first_stage, *later_stages) if stage]

    def drop_inactive_parameters(self, parameters: Parameters) -> Parameters:
        """Return `parameters` without those that have no effect, such as `gamma` with a linear classifier."""
        inactive_names = self.method.classifier_head.list_inactive_parameters(parameters)
        return {
            name: value
            for name, value in parameters.items()
            if name not in inactive_names or name not in self._head_parameter_names
        }

    def needs_kernel(self, row_count: int, feature_count: int, grids: Mapping[str, Sequence[Any]]) -> bool:
        """Return whether any candidate in `grids` forms rows × rows matrices on data of this shape."""
        if not is_tall(row_count, feature_count):
            return True
        return self.method.needs_kernel or self.method.classifier_head.needs_kernel(grids)

    def list_parameter_names(self, part: Part, parameters: Mapping[str, Any]) -> list[str]:
        """Return the names in `parameters` that belong to `part.fit`, with their prefix."""
        if part is not self.method:
            return [name for name in parameters if part in self.steps and name.startswith(self.get_prefix(part))]
        step_prefixes = tuple(self.get_prefix(step) for step in self.steps)
        return [
            name for name in parameters if name not in self._head_parameter_names and not name.startswith(step_prefixes)
        ]

    def get_part_parameters(self, part: Part, parameters: Parameters) -> Parameters:
        """Return the keyword arguments of `part.fit`."""
        return {
            name.removeprefix(self.get_prefix(part)): parameters[name]
            for name in self.list_parameter_names(part, parameters)
        }

    def get_visible_indices(self, rows: Rows) -> Array:
        """Return the indices of the rows that are visible to the steps and the method."""
        if self.method.target_only:
            return np.flatnonzero(rows.is_target)
        return np.arange(len(rows))

    def iter_part_inputs(self, rows: Rows, y: Array, parameters: Parameters) -> Iterator[tuple[Part, Rows]]:
        """Yield each part with the rows that it receives at `parameters`."""
        for part_index, part in enumerate(self.parts):
            rows, y = self._select_visible_rows(part_index, rows, y)
            fitted_part = self._bind_part(part_index, rows, y, y >= 0, parameters)
            yield part, fitted_part.rows
            rows = fitted_part.transform_training_rows()

    def fit(self, rows: Rows, y: Array, parameters: Parameters) -> FittedPipeline:
        """Fit the pipeline at one set of parameters.

        Parameters
        ----------
        rows : Rows
        y : (n,)
            Class codes, with -1 for unlabelled rows.
        parameters : dict

        Returns
        -------
        FittedPipeline
        """
        train_masks = (y >= 0)[None]
        ((_, _, fitted),) = self._fit_remaining_parts([], rows, y, train_masks, [parameters], lambda fitted: fitted)
        return fitted

    def compute_decisions(
        self, rows: Rows, y: Array, train_masks: Array, candidates: Sequence[Parameters], validation_indices: Array
    ) -> Array:
        """Compute the decision values of every candidate on every training set, sharing work between the fits.

        Parameters
        ----------
        rows : Rows
        y : (n,)
            Class codes. Only those inside `train_masks` are read.
        train_masks : (sets, n) boolean
            The labelled rows of each training set.
        candidates : sequence of dict
        validation_indices : (q,)
            The rows for which to return decision values.

        Returns
        -------
        (candidates, sets, q, k)
            k is 1 for two classes, and otherwise the number of classes.
        """
        class_count = y[train_masks.any(axis=0)].max() + 1
        column_count = 1 if class_count == 2 else class_count
        decisions = np.empty((len(candidates), len(train_masks), len(validation_indices), column_count))
        output_indices = np.searchsorted(self.get_visible_indices(rows), validation_indices)

        def compute_validation_decisions(fitted: FittedPipeline) -> Array:
            return fitted.classifier.decision_function(fitted.output[output_indices])

        fits = self._fit_remaining_parts([], rows, y, train_masks, candidates, compute_validation_decisions)
        for candidate_indices, set_indices, values in fits:
            decisions[np.ix_(candidate_indices, set_indices)] = values
            fit_counter.add_fit_count(len(candidate_indices) * len(set_indices))
        return decisions

    def _fit_remaining_parts(
        self,
        fitted_parts: list[FittedPart],
        rows: Rows,
        y: Array,
        train_masks: Array,
        candidates: Sequence[Parameters],
        extract_result: Callable[[FittedPipeline], Result],
    ) -> Iterator[tuple[Array, Array, Result]]:
        """Recursively fit the parts after `fitted_parts`, once for each distinct set of parameters and labels.

        Yield the indices of the candidates and training sets that a fit serves, and `extract_result` of that fit.
        Yielding the fit itself would keep its outputs in memory during the next one.
        """
        part_index = len(fitted_parts)
        if part_index == len(self.parts):
            head_parameters = [self._get_head_parameters(candidate) for candidate in candidates]
            classifier = self.method.classifier_head.fit(fitted_parts[-1].output, y, train_masks, head_parameters)
            fitted_pipeline = FittedPipeline(fitted_parts, classifier)
            yield np.arange(len(candidates)), np.arange(len(train_masks)), extract_result(fitted_pipeline)
            return

        part = self.parts[part_index]
        rows, y, train_masks = self._select_visible_rows(part_index, rows, y, train_masks)
        # A supervised part is fitted on each training set separately, so that no validation label reaches it.
        set_batches = np.arange(len(train_masks)).reshape((-1, 1) if part.uses_labels else (1, -1))
        nested_size = self.method.nested_size if part is self.method else None
        grouping_names = [name for name in self.list_parameter_names(part, candidates[0]) if name != nested_size]
        for parameters, group_indices in group_candidates(candidates, grouping_names):
            group = [candidates[index] for index in group_indices]
            if nested_size:
                parameters[nested_size] = max(candidate[nested_size] for candidate in group)
            for batch in set_batches:
                fitted_part = self._bind_part(part_index, rows, y, train_masks[batch[0]], parameters)
                fits = self._fit_remaining_parts(
                    [*fitted_parts, fitted_part],
                    fitted_part.transform_training_rows(),
                    y,
                    train_masks[batch],
                    group,
                    extract_result,
                )
                for candidate_indices, set_indices, result in fits:
                    yield np.take(group_indices, candidate_indices), batch[set_indices], result

    def _get_head_parameters(self, parameters: Parameters) -> Parameters:
        head_parameters = dict(self.method.classifier_head.defaults)
        for name, value in parameters.items():
            if name in self._head_parameter_names:
                head_parameters[name] = value
        if self.method.nested_size:
            head_parameters[EMBEDDING_WIDTH] = parameters[self.method.nested_size]
        return head_parameters

    def _select_visible_rows(self, part_index: int, rows: Rows, *row_arrays: Array) -> tuple[Any, ...]:
        """Drop the source rows from `rows` and from each of `row_arrays` (..., n), if the method is target-only.

        They are dropped after preprocessing, which sees every row so that it is the same for all methods.
        """
        if not self.method.target_only or part_index != self._first_declared_index:
            return rows, *row_arrays
        return rows.part(rows.is_target), *(array[..., rows.is_target] for array in row_arrays)

    def _bind_part(
        self, part_index: int, rows: Rows, y: Array, train_mask: Array, parameters: Parameters
    ) -> FittedPart:
        """Bind a part to its inputs. Its identity becomes the namespace of its entries in the rows' cache."""
        part = self.parts[part_index]
        labels = Labels(train_mask, y[train_mask]) if part.uses_labels else None
        scoped_rows = rows.after(self.identities[part_index].digest)
        return FittedPart(part, scoped_rows, labels, self.get_part_parameters(part, parameters))


def _assemble_parts(preprocessing: Sequence[Step], steps: Sequence[Step], method: Method) -> list[Part]:
    """Rescale after each step that changes units, and compress as soon as no later part needs the features."""
    parts: list[Part] = list(preprocessing)
    is_scaled = any(isinstance(step, Scale) for step in preprocessing)
    for step in steps:
        parts.append(step)
        if is_scaled and not step.keeps_units:
            parts.append(Scale())
    parts.append(method)
    if method.inner_products:
        feature_dependent_indices = [index for index, part in enumerate(parts) if not part.inner_products]
        parts.insert(max(feature_dependent_indices, default=-1) + 1, Compress())
    return parts


def _find_parts_with_reference(steps: Sequence[Step], method: Method) -> list[Part]:
    """Return the parts that can receive a reference, which is valid only until a step creates new features."""
    for index, step in enumerate(steps):
        if not step.keeps_units:
            return list(steps[: index + 1])
    return [*steps, method]


def _list_head_parameters(method: Method) -> list[str]:
    """Return the names of the classifier head's parameters. If the method declares `solver`, that is the method's."""
    declarations = (method.defaults, *method.stages, getattr(method, "sizes", ()))
    declares_solver = any("solver" in names for names in declarations)
    return [name for name in method.classifier_head.defaults if name != "solver" or not declares_solver]
