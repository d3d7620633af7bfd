"""One outer fold of nested cross-validation: search on the training rows, refit, and predict."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from tlbench.config import EvaluationSettings
from tlbench.exceptions import capture_warnings
from tlbench.methods import wrappers
from tlbench.methods.grids import Parameters, to_primitive
from tlbench.methods.identity import Identity, compute_identity
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.rows import Rows
from tlbench.methods.source_hashing import CORE_DIGEST
from tlbench.methods.space import SearchSpace, count_candidates
from tlbench.metrics.base import Predictions
from tlbench.metrics.classification import BALANCED_ACCURACY
from tlbench.metrics.dependence import compute_hsic
from tlbench.model_selection.folds import Fold
from tlbench.model_selection.layout import Nuisance
from tlbench.solvers.linalg.shapes import is_tall
from tlbench.utils.arrays import Array

if TYPE_CHECKING:
    from tlbench.model_selection.search import TrialRecord

_MAX_BATCH_DECISIONS = 4_000_000  # Bounds the memory of scoring a full grid.
_TALL_FIT_LOCK = threading.Lock()


class FoldRecord(TypedDict):
    """The outcome of one fold, in JSON-compatible values. Each trial is [stage, parameters, score]."""

    parameters: Parameters
    trials: list[Any]
    distributions: dict[str, str]
    test_indices: list[int]
    decisions: list[list[float]]
    decisions_alone: list[list[float]] | None
    hsic_experiment: float
    hsic_subject: float


class SearchOutcome(NamedTuple):
    """The selected parameters, every trial, and the searched distributions in Optuna's JSON."""

    parameters: Parameters
    trials: "list[TrialRecord]"
    distributions: dict[str, str]


def serialize_parameters(parameters: Parameters) -> Parameters:
    """Convert parameter values to JSON-compatible ones."""
    return {name: to_primitive(value) for name, value in parameters.items()}


@dataclass(frozen=True)
class Tuner:
    """A pipeline with the search for its parameters."""

    pipeline: Pipeline
    space: SearchSpace
    settings: EvaluationSettings

    @cached_property
    def identity(self) -> Identity:
        """The digest of tlbench's numerical code, every part's code and settings, the grids and the sampler."""
        search_identity = compute_identity((self.space.stages, self.space.initial_parameters, self.settings.search))
        identities = [*self.pipeline.identities, search_identity]
        sources = {package: digest for identity in identities for package, digest in identity.sources.items()}
        return Identity(compute_identity((CORE_DIGEST, [identity.digest for identity in identities])).digest, sources)

    @cached_property
    def needs_search(self) -> bool:
        """Whether there is more than one candidate."""
        return self.space.find_fixed_parameters(self.pipeline) is None

    @property
    def max_trial_count(self) -> int:
        """The number of trials in one fold's search, apart from stages that it repeats."""
        stages = self.space.stages if self.settings.search == "staged" else [self.space.grids]
        return self.settings.trial_count or sum(map(count_candidates, stages))

    @property
    def is_built_in(self) -> bool:
        """Whether it runs only the code of tlbench and of its dependencies."""
        modules = {type(part).__module__ for part in self.pipeline.parts}
        if wrappers.__name__ in modules or not isinstance(self.settings.search, str):
            return False
        return all(module.startswith("tlbench.") for module in modules)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns of the samples that the pipeline's parts require."""
        names = [name for part in self.pipeline.parts for name in part.columns]
        for name, start in self.space.initial_parameters.items():
            if name.rpartition(".")[2] == "by" and isinstance(start, str):
                names += self.space.grids.get(name, [start])
        return tuple(sorted(set(names)))

    def search_parameters(self, rows: Rows, y: Array, fold: Fold, fold_index: int) -> SearchOutcome:
        """Select the parameters with the best mean score on the inner splits. `y` is -1 outside `fold.train`."""
        space = self.space.restrict_to_rows(self.pipeline, rows, y)
        if (parameters := space.find_fixed_parameters(self.pipeline)) is not None:
            return SearchOutcome(parameters, [], {})

        # Import lazily, so that only a process that searches pays for Optuna.
        from tlbench.model_selection.search import run_search, serialize_distributions

        class_count = y.max() + 1
        validation_indices = np.flatnonzero(fold.inner_test.any(axis=0))
        validation_masks = fold.inner_test[:, validation_indices]
        batch_size = max(1, _MAX_BATCH_DECISIONS // (validation_masks.size * class_count))

        def score_candidates(candidates: Sequence[Parameters]) -> list[float]:
            scores: list[float] = []
            for start in range(0, len(candidates), batch_size):
                batch = candidates[start : start + batch_size]
                decisions = self.pipeline.compute_decisions(rows, y, fold.inner_train, batch, validation_indices)
                predictions = Predictions.from_decisions(decisions)
                scores.extend(
                    BALANCED_ACCURACY.score(y[validation_indices], predictions, validation_masks).mean(axis=1)
                )
            return scores

        seed = (self.settings.seed * 1_000_003 + fold_index) % 2**32
        parameters, trials = run_search(
            space, self.pipeline.drop_inactive_parameters, score_candidates, self.settings, seed, 1 / class_count
        )
        return SearchOutcome(parameters, trials, serialize_distributions(space, self.settings))

    def evaluate_fold(
        self, rows: Rows, y: Array, fold: Fold, fold_index: int, nuisance: Nuisance, *, also_alone: bool = True
    ) -> FoldRecord:
        """Search, refit and predict one fold: transductively and, if `also_alone`, inductively too."""
        y = np.where(fold.train, y, -1)  # Erase the held-out labels before anything can read them.
        visible_mask = fold.transductive_mask
        new_mask = fold.test if nuisance.detached else np.zeros_like(visible_mask)
        fit_rows, new_rows = nuisance.split_rows(rows, visible_mask, fold.train, new_mask)
        parameters, trials, distributions = self.search_parameters(
            fit_rows, y[visible_mask], fold.take(visible_mask), fold_index
        )
        method_indices = self.pipeline.get_visible_indices(fit_rows)

        def fit_transductive() -> tuple[Array, Array]:
            fitted = self.pipeline.fit(fit_rows, y[visible_mask], parameters)
            if len(new_rows):
                return fitted.decisions, fitted(new_rows)
            return fitted.decisions, fitted.decisions[fold.test[visible_mask][method_indices]]

        def fit_inductive() -> Array:
            # This fit copies the rows for each step. After a search it is a small part of a fold, so serialising it
            # across threads bounds memory at little cost.
            with _TALL_FIT_LOCK if trials and is_tall(*rows.X.shape) else nullcontext():
                train_rows, test_rows = nuisance.split_rows(rows, fold.inductive_mask, fold.train, fold.test)
                # No other fold has these rows, so `replace` detaches them from the shared cache.
                return self.pipeline.fit(
                    replace(train_rows), y[fold.inductive_mask], parameters
                ).compute_independent_decisions(test_rows)

        # Repeats of an unsupervised or leave-one-out design need the same final fits again.
        key = self.identity.digest, repr((parameters, nuisance)), y.tobytes(), fold.test.tobytes()
        all_decisions, test_decisions = rows.once(("transductive fit", *key), fit_transductive)
        decisions_alone = None
        if also_alone and rows.is_target[fold.inductive_mask].any():
            decisions_alone = rows.once(("inductive fit", *key), fit_inductive)
        elif also_alone:
            with suppress(Exception), capture_warnings():  # Some methods are undefined without target rows.
                decisions_alone = rows.once(("inductive fit", *key), fit_inductive)
        return FoldRecord(
            parameters=serialize_parameters(parameters),
            trials=[[stage, serialize_parameters(candidate), score] for stage, candidate, score in trials],
            distributions=distributions,
            test_indices=np.flatnonzero(fold.test).tolist(),
            decisions=test_decisions.tolist(),
            decisions_alone=None if decisions_alone is None else decisions_alone.tolist(),
            hsic_experiment=compute_hsic(all_decisions, fit_rows.experiment[method_indices]),
            hsic_subject=compute_hsic(all_decisions, fit_rows.subject[method_indices]),
        )
