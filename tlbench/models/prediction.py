"""Decision values, prediction tables and scores of new rows."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.samples import DEFAULT_EXPERIMENT, compute_natural_key, encode_names
from tlbench.evaluation.records import build_decision_columns
from tlbench.methods.grids import Parameters
from tlbench.methods.moments import Moments
from tlbench.methods.pipeline import Pipeline
from tlbench.methods.rows import Rows
from tlbench.metrics.base import Predictions
from tlbench.metrics.classification import ACCURACY, BALANCED_ACCURACY
from tlbench.model_selection.layout import Nuisance, attach_features
from tlbench.utils import limits
from tlbench.utils.arrays import Array

log = logging.getLogger(__name__)

_BATCH_SIZE = 2000  # Bounds the size of the kernel between new rows and training rows.
_MAX_LISTED_LABELS = 5


def compute_inductive_decisions(
    pipeline: Pipeline, parameters: Parameters, training: Dataset, X: Array, layout: Rows, nuisance: Nuisance
) -> Array:
    """Fit `pipeline` on the training rows, and apply it to each new row independently.

    Parameters
    ----------
    pipeline : Pipeline
    parameters : dict
    training : Dataset
        The n training rows.
    X : (q, d)
        The features of the new rows.
    layout : Rows
        The design of the n training rows, followed by that of the q new rows.
    nuisance : Nuisance

    Returns
    -------
    (q, k)
        Decision values. k is 1 for two classes.
    """
    y = encode_names(training.samples["label"])
    is_training = np.arange(len(layout)) < len(training.X)
    is_labeled = np.pad(y >= 0, (0, len(X)))
    training_layout, new_layout = nuisance.split_rows(layout, is_training, is_labeled, ~is_training)
    fitted = pipeline.fit(attach_features(training_layout, training.X, layout.noise), y, parameters)
    batches = np.split(np.arange(len(X)), range(_BATCH_SIZE, len(X), _BATCH_SIZE))
    return np.vstack(
        [fitted.compute_independent_decisions(attach_features(new_layout.take(batch), X[batch])) for batch in batches]
    )


def compute_transductive_decisions(
    pipeline: Pipeline, parameters: Parameters, training: Dataset, X: Array, layout: Rows, nuisance: Nuisance
) -> Array:
    """Fit `pipeline` with the new rows as unlabelled rows. The signature is that of `compute_inductive_decisions`."""
    grids = {name: [value] for name, value in parameters.items()}
    if pipeline.needs_kernel(len(layout), X.shape[1], grids):
        limits.check_count("rows to adapt to at once", len(layout), limits.MAX_KERNEL_ROWS)
    y = np.pad(encode_names(training.samples["label"]), (0, len(X)), constant_values=-1)
    is_new = np.arange(len(y)) >= len(training.X)
    rows = attach_features(layout, np.vstack([training.X, X]), layout.noise)
    rows, new_rows = nuisance.split_rows(rows, np.ones_like(is_new), y >= 0, is_new)
    return pipeline.fit(rows, y, parameters)(new_rows)


def standardize_new_rows(rows: Rows, moments: Moments, *, together: bool) -> Array:
    """Z-score `rows` with a model's `moments`. With `together`, groups unseen in training use their sample moments."""
    z_scores = moments.standardize_rows(rows)
    if together:
        training_groups = set(map(compute_natural_key, moments.groups))
        group_names = rows.design[moments.column].astype(str)
        is_unseen = np.array([compute_natural_key(name) not in training_groups for name in group_names])
        z_scores[is_unseen] = Moments.from_rows(rows, moments.column).standardize_rows(rows)[is_unseen]
    return z_scores


def build_prediction_table(samples: pd.DataFrame, decisions: Array, classes: Sequence[str], sign: int) -> pd.DataFrame:
    """Tabulate `samples` with their predicted labels, and with a method's `decisions` (q, k) multiplied by `sign`."""
    placeholder_columns = set()
    if samples["label"].isna().all():
        placeholder_columns.add("label")
    if (samples["experiment"] == DEFAULT_EXPERIMENT).all():
        placeholder_columns.add("experiment")
    return pd.DataFrame(
        {
            "row": samples.index,
            **{name: column.to_numpy() for name, column in samples.items() if name not in placeholder_columns},
            "predicted": np.array(classes)[Predictions.from_decisions(decisions).codes],
            **build_decision_columns(sign * decisions, classes),
        }
    )


def score_predictions(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, float]:
    """Score the rows of a prediction table whose label is one of `classes`. Without such rows, return no scores."""
    if "label" not in table:
        return {}
    unknown_labels = sorted(set(table["label"].dropna()) - set(classes))
    if unknown_labels:
        listed_labels = ", ".join(unknown_labels[:_MAX_LISTED_LABELS])
        log.warning("The model has no class %s, so those rows are not scored.", listed_labels)
    scored_rows = table[table["label"].isin(classes)]
    if scored_rows.empty:
        return {}
    class_index = pd.Index(classes)
    y = class_index.get_indexer(scored_rows["label"])
    predictions = Predictions(class_index.get_indexer(scored_rows["predicted"]))
    scores = {metric.name: float(metric.score(y, predictions)) for metric in (ACCURACY, BALANCED_ACCURACY)}
    return {**scores, "chance": float(np.bincount(y).max() / len(y)), "scored": len(y)}
