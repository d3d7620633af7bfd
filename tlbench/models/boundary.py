"""A figure of the decision boundary of a model with two features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tlbench.methods.classifiers import EmbeddingHead, KernelSvmHead
from tlbench.models.training import FinalFit
from tlbench.solvers.ridge.solver import encode_class_signs
from tlbench.utils.arrays import Array
from tlbench.utils.plotting import COLORS, MARKERS, escape_label

_GRID_RESOLUTION = 120


def plot_decision_boundary(training: FinalFit, feature_names: Sequence[str], title: str) -> Figure | None:
    """Plot the samples and the decision boundary and, for an SVM, its margins and support vectors.

    Return None if the decision value depends on more than a row's two features.
    """
    rows = training.fitted.parts[0].rows
    X = rows.X[training.tuner.pipeline.get_visible_indices(rows)]
    decisions = training.fitted.decisions

    def compute_decisions(X_new: Array) -> Array:
        """Treat `X_new` as rows of the target's first cell."""
        template_rows = rows.take(np.full(len(X_new), rows.is_target.argmax()))
        return training.fitted(replace(template_rows, X=X_new))

    if not np.allclose(compute_decisions(X), decisions, atol=1e-6 * np.ptp(decisions)):
        return None
    padding = 0.25 * np.ptp(X, axis=0).clip(1e-3 * np.ptp(X))
    grid = np.meshgrid(*np.linspace(X.min(axis=0) - padding, X.max(axis=0) + padding, _GRID_RESOLUTION).T)
    grid_decisions = compute_decisions(np.column_stack([axis.ravel() for axis in grid])).reshape(*grid[0].shape, -1)

    figure = Figure(figsize=(7, 5), layout="constrained")
    axes: Any = figure.subplots()
    x_label, y_label = feature_names or ("feature 1", "feature 2")
    axes.set(title=escape_label(title), xlabel=escape_label(x_label), ylabel=escape_label(y_label))
    if 0.25 < padding[0] / padding[1] < 4:
        axes.set_aspect("equal")
    handles = _draw_samples(axes, X, training.y, training.design.classes)
    handles.append(_draw_boundary(axes, grid, grid_decisions))
    if _has_svm_head(training):
        handles.append(_draw_support_vectors(axes, X, training))
        if grid_decisions.shape[-1] == 1:
            axes.contour(*grid, grid_decisions[..., 0], [-1, 1], colors="0.4", linestyles="dashed", linewidths=1)
            handles.append(Line2D([], [], color="0.4", linestyle="dashed", label="margins"))
    figure.legend(handles, [handle.get_label() for handle in handles], loc="outside right center", frameon=False)
    return figure


def _has_svm_head(training: FinalFit) -> bool:
    head = training.tuner.pipeline.method.classifier_head
    return isinstance(head, KernelSvmHead | EmbeddingHead) and training.parameters.get("classifier") != "knn"


def _draw_samples(axes: Any, X: Array, y: Array, classes: Sequence[str]) -> list[Any]:
    handles = []
    if (y < 0).any():
        handles.append(axes.scatter(*X[y < 0].T, c="0.6", marker=".", label="unlabelled"))
    for code, class_name in enumerate(classes):
        style = {"color": COLORS[code % len(COLORS)], "marker": MARKERS[code % len(MARKERS)]}
        handles.append(axes.scatter(*X[y == code].T, **style, label=escape_label(class_name), zorder=3))
    return handles


def _draw_boundary(axes: Any, grid: Sequence[Array], grid_decisions: Array) -> Line2D:
    """Draw the contour at which each class's decision value equals the best other one, or 0 for two classes."""
    column_count = grid_decisions.shape[-1]
    for column in range(column_count):
        threshold = 0 if column_count == 1 else np.delete(grid_decisions, column, axis=-1).max(axis=-1)
        axes.contour(*grid, grid_decisions[..., column] - threshold, [0], colors="black")
    return Line2D([], [], color="black", label="boundary")


def _draw_support_vectors(axes: Any, X: Array, training: FinalFit) -> Any:
    margins = encode_class_signs(training.y, len(training.design.classes)) * training.fitted.decisions
    is_support = (training.y >= 0) & (margins <= 1 + 1e-6).any(axis=1)
    return axes.scatter(*X[is_support].T, s=180, facecolors="none", edgecolors="black", label="support vectors")
