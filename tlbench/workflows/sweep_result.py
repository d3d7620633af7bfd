"""What a sweep returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tlbench.datasets.task import split_task
from tlbench.evaluation.result import EvaluationResult
from tlbench.evaluation.statistics import UnitScores, estimate_score, pool_scores
from tlbench.exceptions import InputError, TlbenchError

if TYPE_CHECKING:
    from tlbench.model_selection.studies import Study
    from tlbench.tracking.run_reader import RunReader

_JSON_ATTRIBUTES = (
    "method",
    "task",
    "dataset",
    "protocol",
    "trained_on",
    "accuracy",
    "accuracy_std",
    "interval",
    "accuracy_alone",
    "chance",
    "run_id",
    "simulated",
    "notes",
)
_OPTIONAL_METRICS = ("p_value", "null_accuracy", "confound_accuracy")
_TESTED_METRICS = ("forced_choice", "above_confounds")


class Pooled(NamedTuple):
    """A score over all the rows of several targets.

    Attributes
    ----------
    accuracy, chance : float
    interval : (low, high)
    """

    accuracy: float
    interval: tuple[float, float]
    chance: float


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult(EvaluationResult):
    """One method on one task, with its MLflow run. Accuracies are fractions, and None where they do not apply.

    `metrics` has all that was logged, such as `forced_choice_low`, `forced_choice_high` and `forced_choice_p_value`.

    Attributes
    ----------
    run : RunReader
        The stored sweep.
    reused : bool
        True if MLflow already held this sweep.
    pooled : Pooled or None
        Over all targets, when each experiment in turn was the target of all others.
    """

    run: "RunReader"
    reused: bool
    pooled: Pooled | None = None

    @classmethod
    def of(cls, run: "RunReader", *, reused: bool) -> "SweepResult":
        """Read a result from MLflow.

        Parameters
        ----------
        run : RunReader
        reused : bool

        Returns
        -------
        SweepResult
        """
        return cls(**vars(run.read_result()), run=run, reused=reused)

    def __repr__(self) -> str:
        return f"SweepResult({', '.join(f'{name}={getattr(self, name)!r}' for name in _JSON_ATTRIBUTES)})"

    @property
    def method(self) -> str:
        """The name of the method or pipeline."""
        return self.metadata.method

    @property
    def task(self) -> str:
        """The task, such as "A&B->C"."""
        return self.metadata.task

    @property
    def dataset(self) -> str:
        """The dataset's name."""
        return self.metadata.dataset

    @property
    def simulated(self) -> bool:
        """Whether the data is simulated."""
        return self.metadata.simulated

    @property
    def protocol(self) -> str:
        """The protocol, as resolved for this task."""
        return self.metadata.protocol.value

    @property
    def trained_on(self) -> str:
        """Whose labels each fold's model had."""
        return self.metadata.trained_on

    @property
    def notes(self) -> list[str]:
        """How the design's peculiarities were handled."""
        return list(self.metadata.notes)

    @property
    def run_id(self) -> str:
        """The MLflow run's id."""
        return self.run.run_id

    @property
    def accuracy(self) -> float:
        """The mean accuracy for held-out rows that are adapted to together."""
        return self.metrics["accuracy"]

    @property
    def accuracy_std(self) -> float:
        """Its standard deviation over repeats."""
        return self.metrics["accuracy_std"]

    @property
    def interval(self) -> tuple[float, float]:
        """Its 95% confidence interval (low, high)."""
        return self.metrics["accuracy_low"], self.metrics["accuracy_high"]

    @property
    def accuracy_alone(self) -> float | None:
        """The accuracy of the same models, fitted without the held-out rows and given one at a time."""
        return self.metrics.get("accuracy_alone")

    @property
    def forced_choice(self) -> float | None:
        """How often two of a subject's held-out rows, of different classes, are told apart."""
        return self.metrics.get("forced_choice")

    @property
    def confound_accuracy(self) -> float | None:
        """What the site and the covariates reach without any feature."""
        return self.metrics.get("confound_accuracy")

    @property
    def chance(self) -> float:
        """The fraction of the target's largest class."""
        return self.metrics["chance"]

    @property
    def p_value(self) -> float | None:
        """The p-value of the permutation test."""
        return self.metrics.get("p_value")

    @property
    def null_accuracy(self) -> float | None:
        """Under the protocol `sample`, what the same sweep scores on noise."""
        return self.metrics.get("null_accuracy")

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's scores and selected parameters."""
        return self.get_typed_table("folds")

    @property
    def trials(self) -> pd.DataFrame:
        """Each candidate that each fold's search scored."""
        return self.get_typed_table("trials")

    @property
    def predictions(self) -> pd.DataFrame:
        """Every held-out prediction; `row` is the row of the dataset."""
        return self.get_typed_table("predictions")

    @property
    def permutations(self) -> pd.DataFrame:
        """The null distribution of a permutation test."""
        if "permutations" not in self.tables:
            raise InputError("This sweep has no permutations. Pass permutations=N to compute them.")
        return self.get_typed_table("permutations")

    def study(self, fold: int = 0) -> "Study":
        """Rebuild the search of one fold, for Optuna's plots and importances.

        Parameters
        ----------
        fold : int
            A row of `folds`.

        Returns
        -------
        optuna.Study
            With the distributions that were searched.
        """
        from tlbench.model_selection.studies import build_study

        folds = self.folds
        trials = self.trials
        if fold not in range(len(folds)):
            raise InputError(f"The folds are numbered 0 to {len(folds) - 1}, not {fold!r}.")
        if trials.empty:
            raise InputError(f"{self.method} had nothing to search, so it has no study.")
        fold_row = folds.iloc[fold]
        distributions = None  # Runs of format version 1 lack them.
        if (table := self.tables.get("distributions")) is not None:
            table = table[(table["repeat"] == fold_row["repeat"]) & (table["fold"] == fold_row["fold"])]
            distributions = dict(zip(table["parameter"], table["distribution"]))
        return build_study(trials, fold_row, f"{self.method} {self.task}, fold {fold}", distributions)

    def to_json(self) -> dict[str, Any]:
        """Return the result as `--json` prints it.

        Returns
        -------
        dict
        """
        content = {name: getattr(self, name) for name in _JSON_ATTRIBUTES}
        content |= {name: self.metrics[name] for name in _OPTIONAL_METRICS if name in self.metrics}
        for name in _TESTED_METRICS:
            if name in self.metrics:
                content[name] = self.metrics[name]
                content[f"{name}_interval"] = self.metrics[f"{name}_low"], self.metrics[f"{name}_high"]
                content[f"{name}_p_value"] = self.metrics[f"{name}_p_value"]
        if self.pooled:
            content["pooled"] = self.pooled._asdict()
        return content


def add_pooled_scores(results: list[SweepResult]) -> list[SweepResult]:
    """Pool each method's results, if its tasks hold the same experiments and so each leave another one out."""
    experiment_sets = {frozenset(name for side in split_task(result.task) for name in side) for result in results}
    if len(experiment_sets) > 1:  # Among other tasks, A->B and B->A are just two of the pairs.
        return results
    pooled = {}
    for method in {result.method for result in results}:
        group = [result for result in results if result.method == method]
        if len(group) > 1:
            scores = [
                UnitScores.from_predictions(result.tables["predictions"], result.metadata.protocol) for result in group
            ]
            estimate = estimate_score([pool_scores(scores)])
            chance = np.average([result.chance for result in group], weights=[task.row_counts.sum() for task in scores])
            pooled[method] = Pooled(
                round(estimate.value, 14), (float(estimate.low), float(estimate.high)), float(chance)
            )
    return [replace(result, pooled=pooled.get(result.method)) for result in results]


class SweepsFailed(TlbenchError):
    """Raised after all sweeps have run, if some failed.

    Parameters
    ----------
    failures : list of str
        A message for each that failed.
    results : list of SweepResult
        Those that succeeded.
    """

    def __init__(self, failures: Sequence[str], results: list[SweepResult]) -> None:
        super().__init__("\n".join(failures))
        self.failures = list(failures)
        self.results = results
