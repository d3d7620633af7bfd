"""The result of evaluating one method on one task. It is complete without MLflow."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import pandas as pd

from tlbench.config import EvaluationSettings
from tlbench.datasets.dataset import format_dataset_name
from tlbench.model_selection.columns import PARAMETER_PREFIX
from tlbench.model_selection.protocols import Protocol
from tlbench.utils.files import from_csv, to_csv

SourceMasking: TypeAlias = Literal["none", "uneven", "all"]

SWEEP = "sweep"
_VARIANT_SETTINGS = ("search", "trials", "preprocess", "zscore_by", "reference")


@dataclass(frozen=True, kw_only=True)
class EvaluationMetadata:
    """What was evaluated, and how. Fields that an earlier release did not store have their defaults.

    Attributes
    ----------
    kind : str
        "sweep", which comparisons include; or the kind of workflow, such as "regions" or "fit".
    method, task, dataset : str
    simulated : bool
    data_fingerprint : str
    protocol, group_by, repeats, folds, inner_splits, seed
        The settings that determine the folds, as resolved for this task. `fit` has no repeats and no folds.
    search, trials, preprocess, zscore_by, permutations, target_groups, folds_of, positive
        The other settings; None where they do not apply. A sampler is named by its class and a digest.
    overrides : str
        The parameters that the user set, such as `C=1 lam=10,1`.
    reference, reference_fingerprint : str
    details : dict
        Parameters that only this kind has, such as a searchlight's radius.
    identity : str
        Equal for evaluations that give the same numbers.
    code_digest, core_digest, fold_digest : str
        Of the pipeline with tlbench's numerics; of those numerics alone; and of the units and strata of the folds.
    protocol_reason, trained_on, shuffle_description : str
        Phrases that describe the design.
    notes : sequence of str
        How peculiarities of the design were handled.
    uses_sources : bool
    source_masking : str
        Whose source labels are hidden while they are held out: "none", "uneven" subjects', or "all".
    standard_tasks : sequence of str
    method_summary, method_citation, data_description, data_credit : str
    data_selection : str
        The part of the dataset that was selected, such as `labels face,house`.
    experiment_descriptions : dict
    """

    kind: str = SWEEP
    method: str
    task: str
    dataset: str
    simulated: bool
    data_fingerprint: str

    protocol: Protocol
    group_by: str
    repeats: int | None = None
    folds: int | str | None = None
    inner_splits: int
    seed: int
    search: str
    trials: int | None = None
    preprocess: str
    zscore_by: str | None = None
    permutations: int = 0
    target_groups: int | None = None
    folds_of: str | None = None
    positive: str | None = None
    overrides: str = ""
    reference: str | None = None
    reference_fingerprint: str | None = None
    details: Mapping[str, str] = field(default_factory=dict)

    identity: str = ""
    code_digest: str = ""
    core_digest: str = ""
    fold_digest: str = ""

    protocol_reason: str = ""
    trained_on: str = ""
    shuffle_description: str = ""
    notes: Sequence[str] = ()
    uses_sources: bool = False
    source_masking: SourceMasking = "none"
    standard_tasks: Sequence[str] = ()
    method_summary: str = ""
    method_citation: str = ""
    data_description: str = ""
    data_credit: str = ""
    data_selection: str = ""
    experiment_descriptions: Mapping[str, str] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        """The method with whatever the user changed about it, such as `disvm (C=1)`."""
        changes = [self.overrides] if self.overrides else []
        for name in _VARIANT_SETTINGS:
            value = getattr(self, name)
            if value and value != getattr(EvaluationSettings, name, None):
                changes.append(f"{name}={value}")
        return f"{self.method} ({' '.join(changes)})" if changes else self.method

    @property
    def data_name(self) -> str:
        """The dataset with its selected part, such as `haxby, labels face,house`."""
        name = format_dataset_name(self.dataset, self.simulated)
        return f"{name}, {self.data_selection}" if self.data_selection else name


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """Scores, predictions and trials of one method on one task.

    Attributes
    ----------
    metadata : EvaluationMetadata
    metrics : dict
        Name → value of every summary score.
    tables : dict
        Name → DataFrame. A sweep has `folds`, `trials`, `predictions`, `design`, `distributions` and, if labels were
        shuffled, `permutations`. Regions and searchlights have `scores`.
    """

    metadata: EvaluationMetadata = field(repr=False)
    metrics: dict[str, float] = field(repr=False)
    tables: Mapping[str, pd.DataFrame] = field(repr=False)

    def get_typed_table(self, name: str) -> pd.DataFrame:
        """Return a copy of a table, with numbers or booleans in those parameter columns that hold nothing else.

        Parameters
        ----------
        name : str

        Returns
        -------
        DataFrame
        """
        table = self.tables[name].copy()
        columns = [column for column in table if column.startswith(PARAMETER_PREFIX)]
        if columns:
            # The first column keeps rows whose parameters are all empty.
            content = to_csv(table[["fold", *columns]]).encode()
            table[columns] = from_csv(io.BytesIO(content))[columns]
        return table


def describe_selection(source_options: Mapping[str, Any]) -> str:
    """Describe the part of a dataset that its options select. A mask is part of the dataset's name already."""
    selections = {"labels": source_options.get("keep"), "features": source_options.get("features")}
    return ", ".join(f"{kind} {','.join(values)}" for kind, values in selections.items() if values)
