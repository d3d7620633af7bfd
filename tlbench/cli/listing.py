"""`tlbench methods`, `datasets`, `inspect` and `convert`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from tlbench.cli.printing import print_written_files
from tlbench.config import Overwrite, Plugins, ReadOptions
from tlbench.exceptions import format_list
from tlbench.utils.options import OptionSet

if TYPE_CHECKING:
    from tlbench.datasets.dataset import Dataset
    from tlbench.methods.base import Part
    from tlbench.methods.pipeline import Pipeline


@dataclass(frozen=True)
class PluginOptions(OptionSet):
    """The options of `methods` and `datasets`."""

    plugins: Plugins = ()


@dataclass(frozen=True)
class InspectOptions(PluginOptions, ReadOptions):
    """The options of `inspect`."""


@dataclass(frozen=True)
class ConvertOptions(InspectOptions):
    """The options of `convert`."""

    overwrite: Overwrite = False


def list_methods(config: PluginOptions) -> None:
    """List the methods and steps, and their parameters."""
    from tlbench.plugins.registry import Registry
    from tlbench.reporting.terminal import print_table

    registry = Registry(config.plugins)
    headers = ("what it is", "searched", "also settable")
    method_rows = [_describe_part(method, registry.build_pipeline(method)) for method in registry.methods.values()]
    step_rows = [_describe_part(step, registry.build_pipeline(step, "svm")) for step in registry.steps.values()]
    print_table(("method", *headers), method_rows)
    print("\nSteps go before a method, as in --method center+tca:")
    print_table(("step", *headers), step_rows)


def _describe_part(part: "Part", pipeline: "Pipeline") -> tuple[str, ...]:
    from tlbench.methods.grids import format_value
    from tlbench.methods.space import build_search_space

    space = build_search_space(pipeline)
    names = [name for name in space.initial_parameters if name.startswith(pipeline.get_prefix(part))]
    stages = [[name for name in stage if name in names and len([*stage[name]]) > 1] for stage in space.stages]
    fixed = [f"{name}={format_value(space.initial_parameters[name])}" for name in names if name not in space.grids]
    return part.name, part.summary, ", then ".join(" × ".join(stage) for stage in stages if stage), " ".join(fixed)


def list_datasets(config: PluginOptions) -> None:
    """List the named datasets and the file formats."""
    from tlbench.plugins.registry import Registry
    from tlbench.reporting.terminal import print_table

    loaders = Registry(config.plugins).loaders.values()
    rows = [(" ".join(f"*{suffix}" for suffix in loader.suffixes) or loader.name, loader.summary) for loader in loaders]
    print_table(("--dataset", "what it is"), rows)


def inspect_dataset(
    config: InspectOptions,
    dataset: Annotated[
        list[str] | None, Argument(metavar="DATASET", show_default="simulated", help="A name or path.")
    ] = None,
) -> None:
    """Show a dataset's design, its columns' roles and its tasks."""
    from tlbench.datasets.dataset import format_dataset_name
    from tlbench.datasets.inspection import build_column_report, count_shared_subjects
    from tlbench.plugins.loading import load_dataset
    from tlbench.reporting.terminal import print_table

    data = load_dataset(dataset or "simulated", **config.select_options(InspectOptions))
    print(f"{format_dataset_name(data.name, data.simulated)}: {len(data.X):,} samples × {data.X.shape[1]:,} features")
    _print_experiments(data)
    if "subject" in data.samples and len(data.experiments) > 1:
        print("\nSubjects that experiments share:")
        rows = [(name, *map(str, counts)) for name, counts in zip(data.experiments, count_shared_subjects(data))]
        print_table(("", *data.experiments), rows, right_aligned_columns=range(1, len(rows) + 1))
    print()
    for role, columns in build_column_report(data):
        print(f"{role}: {columns}")
    if data.tasks:
        print(f"Standard tasks (--task paper): {', '.join(data.tasks)}")
    elif len(data.experiments) > 1:
        print(f'Tasks: any SOURCE[&SOURCE...]->TARGET, such as "{"->".join(data.experiments[:2])}"')


def _print_experiments(data: "Dataset") -> None:
    from tlbench.datasets.samples import compute_group_codes, sort_names
    from tlbench.reporting.terminal import print_table

    units = [name for name in ("subject", "run") if name in data.samples]
    rows = []
    for experiment in data.experiments:
        samples = data.samples[data.samples["experiment"] == experiment]
        counts = samples["label"].value_counts()
        class_counts = [f"{name}: {counts[name]}" for name in sort_names(counts.index)]
        if unlabelled_count := samples["label"].isna().sum():
            class_counts.append(f"(unlabelled): {unlabelled_count}")
        unit_counts = [str(compute_group_codes(samples, unit).max() + 1) for unit in units]
        rows.append((experiment, *unit_counts, str(len(samples)), format_list(class_counts, 20)))
    headers = ("experiment", *(f"{unit}s" for unit in units), "samples", "classes")
    print_table(headers, rows, right_aligned_columns=range(1, len(units) + 2))


def convert_dataset(
    config: ConvertOptions,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Anything --dataset takes.")],
    output: Annotated[Path, Argument(metavar="OUTPUT", help="An .npz, or an .mvp for each experiment.")],
) -> None:
    """Save a dataset as .npz or BrainVoyager .mvp."""
    from tlbench.io.convert import save_dataset
    from tlbench.plugins.loading import load_dataset

    data = load_dataset(inputs, **config.select_options(InspectOptions))
    print_written_files(save_dataset(data, output, overwrite=config.overwrite))
