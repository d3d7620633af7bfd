"""Selection and renaming of conditions."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from tlbench.datasets.interfaces import IngestionOptions
from tlbench.datasets.samples import compute_natural_key
from tlbench.datasets.task import EVERY_EXPERIMENT
from tlbench.exceptions import InputError, check_known_names


def find_spelling_conflict(names: Iterable[str], options: IngestionOptions) -> tuple[str, str] | None:
    """Return the first two spellings of one name, unless `options.conditions` lists both.

    `Face`, `face.` and `face` may be a typing error or two classes, which only the user can decide.
    """
    declared_names = {name for renaming in options.conditions.values() for name in renaming}
    first_spelling_by_key: dict[object, str] = {}
    for name in dict.fromkeys(names):
        key = compute_natural_key(unicodedata.normalize("NFKC", name).rstrip(".,;") or name)
        first_spelling = first_spelling_by_key.setdefault(key, name)
        if first_spelling != name and not {first_spelling, name} <= declared_names:
            return first_spelling, name
    return None


def select_conditions(samples: pd.DataFrame, options: IngestionOptions) -> pd.DataFrame:
    """Return the rows that `options.conditions` and `options.keep` select, with their index and their new labels.

    Unlabelled rows are always kept.
    """
    labels = samples["label"].copy()
    experiments = samples["experiment"]
    keep_mask = pd.Series(True, samples.index)
    for experiment, renaming in options.conditions.items():
        if experiment == EVERY_EXPERIMENT:
            row_mask = ~experiments.isin(options.conditions)
            kind = "condition"
        else:
            check_known_names("experiment", [experiment], experiments.unique().tolist())
            row_mask = experiments == experiment
            kind = f"condition of {experiment}:"
        if row_mask.any() and not options.for_model:
            check_known_names(kind, renaming, labels[row_mask].dropna().unique().tolist())
        keep_mask &= ~row_mask | labels.isna() | labels.isin(renaming)
        labels[row_mask] = labels[row_mask].map(renaming).astype(object)
    if options.keep:
        selected_labels = _parse_label_list(options.keep, labels[keep_mask].dropna().unique().tolist())
        keep_mask &= labels.isna() | labels.isin(selected_labels)
    return samples.assign(label=labels)[keep_mask]


def _parse_label_list(values: Sequence[str], known_labels: Sequence[str]) -> list[str]:
    """Split each value at its commas, unless it is itself one of `known_labels`."""
    labels: list[str] = []
    for value in values:
        parts = [value] if value in known_labels else value.split(",")
        labels.extend(part.strip() for part in parts)
    check_known_names("label", labels, known_labels)
    return labels


def reject_options(name: str, values_by_flag: Mapping[str, object]) -> None:
    """Raise an InputError if any of these options, which do not apply to the source `name`, is set."""
    for flag, value in values_by_flag.items():
        if value:
            raise InputError(f"{flag} does not apply to {name}.")
