"""`tlbench sensitivity` and `learning-curve`."""

from pathlib import Path
from typing import TYPE_CHECKING

from tlbench.cli.printing import run_workflow
from tlbench.utils.number_formatting import format_interval, format_mean_std, format_percent
from tlbench.workflows.configs import LearningCurveConfig, SensitivityConfig

if TYPE_CHECKING:
    from tlbench.workflows.curves import Curve


def run_sensitivity_command(config: SensitivityConfig) -> None:
    """Plot held-out accuracy against one parameter."""
    from tlbench.workflows.sensitivity import run_sensitivity

    _print_curve(run_workflow(run_sensitivity, config), config.output)


def run_learning_curve_command(config: LearningCurveConfig) -> None:
    """Plot accuracy against labelled subjects."""
    from tlbench.workflows.learning_curve import run_learning_curve

    _print_curve(run_workflow(run_learning_curve, config), config.output)


def _print_curve(curve: "Curve", output: Path | None) -> None:
    from tlbench.reporting.terminal import print_table

    table = curve.table
    columns = {name: list(map(str, table[name])) for name in table.columns[:3]}  # The task, the method and the axis.
    columns["accuracy ± std"] = list(map(format_mean_std, table["accuracy"], table["accuracy_std"]))
    columns["95% interval"] = list(map(format_interval, table["low"], table["high"]))
    columns["alone"] = list(map(format_percent, table["accuracy_alone"]))
    columns["chance"] = list(map(format_percent, table["chance"]))
    if table["null_accuracy"].notna().any():
        columns["on noise"] = list(map(format_percent, table["null_accuracy"]))
    print(curve.title)
    print_table(list(columns), zip(*columns.values()), right_aligned_columns=range(2, len(columns)))
    print(f"\nWrote {output}, and logged it with the table to MLflow.")
