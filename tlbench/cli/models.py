"""`tlbench fit` and `predict`."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from tlbench.cli.printing import print_written_files, run_workflow
from tlbench.config import Overwrite, Plugins, ReadOptions
from tlbench.exceptions import InputError
from tlbench.utils.number_formatting import format_percent
from tlbench.utils.options import Option, Strings
from tlbench.workflows.configs import FitConfig

if TYPE_CHECKING:
    from tlbench.models.bootstrap import Bootstrap
    from tlbench.models.model import Model

_MAX_PRINTED_WEIGHTS = 10


def fit_model(config: FitConfig) -> None:
    """Fit a final model, with its weight maps."""
    from tlbench.workflows.fit import run_fit

    result = run_workflow(run_fit, config)
    model = result.model
    print(f"Fitted {model.title}: {model.describe_parameters()}".rstrip(": "))
    print(f"It is {model.trained_on}.")
    if result.inner_score is not None:
        print(
            f"Best inner score {format_percent(result.inner_score)}%. That is optimistic, and no estimate of accuracy."
        )
    if result.sweep and result.sweep.accuracy_alone is not None:
        print(
            f"From its sweep, expect {format_percent(result.sweep.accuracy_alone)}% of `tlbench predict` "
            f"(accuracy_alone), and {format_percent(result.sweep.accuracy)}% with --together (accuracy)."
        )
    else:
        print("A sweep's accuracy_alone applies to `tlbench predict`, and its accuracy to `predict --together`.")
    _print_weights(model, config)
    if result.bootstrap:
        _print_bootstrap(model, result.bootstrap)
    print_written_files(result.files)


def _print_weights(model: "Model", config: FitConfig) -> None:
    if not model.linear:
        print("The model gives no linear weights, so it has no weight map.")
    elif model.n_features <= _MAX_PRINTED_WEIGHTS:
        for name, weights, intercept in zip(model.positive_classes, *model.linear):
            print(f"For class {name}: w = ({', '.join(f'{weight:.5g}' for weight in weights)}), b = {intercept:.5g}")
        if config.preprocess == "scale":
            print(f"w is in the input's units; C applies to the features divided by {model.divisor:.4g}.")
    if len(model.classes) == 2:
        print(f"Positive values stand for '{model.positive_classes[0]}'; --positive chooses the class.")


def _print_bootstrap(model: "Model", bootstrap: "Bootstrap") -> None:
    print(f"Bootstrap: {bootstrap.description}.")
    elements = model.space.elements if model.space else "features"
    for kind, z_map in bootstrap.maps.items():
        for name, z, is_significant in zip(model.map_names, z_map.z, bootstrap.kept(kind)):
            values = z[is_significant]
            print(f"  {kind}, {name}: {(values > 0).sum()} positive and {(values < 0).sum()} negative {elements}")


@dataclass(frozen=True)
class PredictOptions(ReadOptions):
    """The options of `predict`. The model determines the features."""

    unsupported = ("mask", "mask_labels", "features", "missing", "covariate")

    dataset: Annotated[Strings, Option("NAME|PATH", "The same as an INPUT.", is_repeatable=True)] = ()
    output: Annotated[Path | None, Option("FILE", "The CSV to write.", default_text="standard output")] = None
    together: Annotated[
        bool, Option("", "Adapt to the new rows, which must hold the classes as the training rows do.")
    ] = False
    scale: Annotated[float, Option("FACTOR", "Multiply the features by this, to convert them to the model's unit.")] = (
        1.0
    )
    trust_ids: Annotated[
        bool, Option("", "Treat rows with a training subject's id as that subject's, whatever their features.")
    ] = False
    overwrite: Overwrite = False
    plugins: Plugins = ()


def predict_rows(
    config: PredictOptions,
    model_path: Annotated[Path, Argument(metavar="MODEL", help="A file saved by `tlbench fit`.")],
    inputs: Annotated[
        list[str] | None, Argument(metavar="[INPUT]...", help="Images, or anything --dataset takes.")
    ] = None,
) -> None:
    """Apply a saved model to new images or rows."""
    from tlbench.models.model import Model
    from tlbench.utils.files import to_csv, write_text

    sources = [*(inputs or ()), *config.dataset]
    if not sources:
        raise InputError("Name the images or the table to predict.")
    if config.output and config.output.exists() and not config.overwrite:
        raise InputError(f"{config.output} already exists. Choose another name, or pass --overwrite.")
    model = Model.load(model_path)
    with redirect_stdout(sys.stderr):
        read_options = config.select_options(ReadOptions)
        table = model.predict(
            sources,
            together=config.together,
            scale=config.scale,
            trust_ids=config.trust_ids,
            plugins=config.plugins,
            **read_options,
        )
        if model.simulated:
            print("This model was fitted on simulated data.")
        if config.together:
            print(
                "--together assumes that each subject and site among these rows holds the classes in about the "
                "proportions of the training rows. Rows that name no subject count as one."
            )
        if scores := table.attrs:
            print(
                f"Accuracy on the {scores['scored']} labelled rows: {format_percent(scores['accuracy'])}% (balanced "
                f"{format_percent(scores['balanced_accuracy'])}%, chance {format_percent(scores['chance'])}%). "
                "Rows that the model was trained on are no test of it."
            )
    if config.output:
        print(f"Wrote {len(table)} predictions to {write_text(config.output, to_csv(table))}")
    else:
        print(to_csv(table), end="")
