"""Each option is declared once, and validated alike for Python and the command line."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
import typer
from pydantic import PositiveInt
from typer.testing import CliRunner

import tlbench
from tests.helpers import make_data, save_npz
from tlbench import InputError
from tlbench.cli.commands import build_command
from tlbench.config import ExperimentConfig, format_arguments
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.run_reader import RunReader
from tlbench.utils.options import Option
from tlbench.workflows.configs import FitConfig, SweepConfig


@dataclass(frozen=True, kw_only=True)
class ExtendedConfig(ExperimentConfig):
    batch_size: Annotated[PositiveInt, Option("N", "Rows in a batch.")] = 4


def invoke_command(config_class, arguments):
    """Parse `arguments` with a command of `config_class`, and return its config and its output."""
    configs = []

    def record_config(config: config_class):
        configs.append(config)

    app = typer.Typer(rich_markup_mode=None)
    app.command()(build_command(record_config))
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    return next(iter(configs), None), output


def test_one_declaration_gives_a_keyword_an_option_help_and_validation():
    config, _ = invoke_command(ExtendedConfig, ["--method", "svm", "--batch-size", "8"])
    assert config == ExtendedConfig.from_options(method=["svm"], batch_size=8)
    assert "Rows in a batch." in invoke_command(ExtendedConfig, ["--help"])[1]
    with pytest.raises(InputError, match="batch-size must be greater than 0, not 0"):
        ExtendedConfig.from_options(method="svm", batch_size=0)


def test_formatted_arguments_parse_to_the_same_config():
    options = {"method": ["svm"], "task": ["A&B->C"], "keep": ["a b", "c"], "mask_labels": [3], "folds": "all"}
    options |= {"seed": 0, "workers": 0, "set": {"C": "1,10"}, "plugins": ["my plugin.py"], "positive": "a b"}
    config, _ = invoke_command(SweepConfig, format_arguments(options))
    assert config == SweepConfig.from_options(**options)


def test_numpy_values_and_single_items_are_converted():
    config = SweepConfig.from_options(
        method="svm", repeats=np.int64(3), mask_labels=np.array([1, 2]), keep=1, positive=0
    )
    assert (config.repeats, config.mask_labels, config.keep, config.positive) == (3, (1, 2), ("1",), "0")


@pytest.mark.parametrize(
    ("config_class", "options", "message"),
    [
        (SweepConfig, {"repeat": 1}, "Did you mean 'repeats'"),
        (SweepConfig, {"folds": 1}, "folds must be greater than or equal to 2 or 'all', not 1"),
        (SweepConfig, {"repeats": 1.5}, "repeats must be a valid integer, not 1.5"),
        (SweepConfig, {"seed": "x"}, "seed must be a valid integer, not 'x'"),
        (SweepConfig, {"workers": 1, "scheduler": "tcp://127.0.0.1:1"}, "either --workers or --scheduler"),
        (FitConfig, {"scheduler": "tcp://127.0.0.1:1"}, "Unknown option 'scheduler'"),
        (FitConfig, {"permutations": 9}, "holds nothing out"),
    ],
)
def test_invalid_option_is_named(config_class, options, message):
    with pytest.raises(InputError, match=message):
        config_class.from_options(method="svm", **options)


def test_read_options_apply_to_files_and_to_datasets_in_memory(working_directory):
    data = make_data(cell=(0, 1, 2))
    options = {"keep": ["0", "1"], "set": {"C": 1}, "repeats": 1, "workers": 0}
    (from_file,) = tlbench.sweep(save_npz("toy.npz", data), "svm", "A->B", **options)
    (from_memory,) = tlbench.sweep(data, "svm", "A->B", **options)
    assert set(from_memory.predictions["label"]) == {"0", "1"}
    assert from_memory.metrics == from_file.metrics
    assert len(data.X) == 60


def test_stored_options_repeat_the_run(cli):
    save_npz("toy.npz", make_data(cell=(0, 1, 2)))
    common_arguments = ["sweep", "--method", "svm", "--task", "A->B", "--workers", 0]
    cli(
        *common_arguments,
        *[
            "--dataset",
            "toy.npz",
            "--keep",
            "0,1",
            "--set",
            "C=1,10",
            "--repeats",
            "1",
            "--inner-splits",
            "2",
            "--seed",
            "3",
        ],
    )
    (run,) = RunReader.list_finished(ExperimentClient())
    assert "Reused from MLflow: 1 of 1" in cli(*common_arguments, *format_arguments(run.options)).stdout
