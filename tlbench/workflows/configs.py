"""Each command's config: the options that it adds to `ExperimentConfig`, and those that it omits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, NonNegativeInt

from tlbench.config import (
    MASK_HELP,
    READING,
    SEARCH,
    ExperimentConfig,
    Overwrite,
    Permutations,
    Repeats,
    SingleMethod,
    SingleTask,
)
from tlbench.exceptions import InputError
from tlbench.utils.options import AsTuple, Option, Strings, to_tuple

_PLOT_HELP = "The plot: .png, .pdf or .svg."

Masks: TypeAlias = Annotated[Any, AsTuple, Option("IMAGE", MASK_HELP, READING, is_repeatable=True)]


def _split_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else to_tuple(value)


@dataclass(frozen=True, kw_only=True)
class SweepConfig(ExperimentConfig):
    """The options of `sweep` and `regions`."""

    logged_options = ("mask", "mask_labels", "atlas")

    mask: Masks = ()
    atlas: Annotated[Path | None, Option("IMAGE", "Each of its values is a region.")] = None
    output: Annotated[
        Path | None, Option("PREFIX", "With several regions, the start of the files' names.", default_text="regions")
    ] = None
    overwrite: Overwrite = False

    @property
    def has_regions(self) -> bool:
        """Whether each of several regions is to be scored by itself."""
        return bool(self.atlas or self.output or len(self.mask) > 1)

    @property
    def read_options(self) -> dict[str, Any]:
        return super().read_options | {"mask": self.mask[0] if self.mask else None}


@dataclass(frozen=True, kw_only=True)
class SearchlightConfig(ExperimentConfig):
    """The options of `searchlight`."""

    python_only = (SEARCH,)
    unsupported = ("reference",)
    logged_options = ("radius", "centers")

    method: SingleMethod = "rls"
    task: SingleTask = None
    radius: Annotated[float, Field(gt=0, allow_inf_nan=False), Option("MM", "Of each sphere.")] = 6.0
    centers: Annotated[Path | None, Option("MASK", "Put spheres only around these voxels.")] = None
    permutations: Annotated[Permutations, Option("N", "Shuffles, for p-values corrected over all spheres.")] = 0
    repeats: Repeats = 1
    output: Annotated[Path | None, Option("PREFIX", "The start of the files' names.", cli_default="searchlight")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class SensitivityConfig(ExperimentConfig):
    """The options of `sensitivity`."""

    python_only = (SEARCH, "permutations")

    method: SingleMethod
    parameter: Annotated[str, Option("NAME", "The parameter to vary. The others stay at --set or their start.")]
    values: Annotated[Any, Option("A,B,...", "The values to try.", default_text="its grid")] = None
    output: Annotated[Path | None, Option("FILE", _PLOT_HELP, cli_default="sensitivity.png")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class LearningCurveConfig(ExperimentConfig):
    """The options of `learning_curve`."""

    python_only = ("permutations",)

    sizes: Annotated[
        Sequence[NonNegativeInt],
        BeforeValidator(_split_commas),
        Option("N,N,...", "Numbers of labelled subjects, from 0.", default_text="2, 4, 6, ..."),
    ] = ()
    output: Annotated[Path | None, Option("FILE", _PLOT_HELP, cli_default="learning-curve.png")] = None
    overwrite: Overwrite = False


@dataclass(frozen=True, kw_only=True)
class SourcesConfig(ExperimentConfig):
    """The options of `sources`."""

    python_only = ("permutations",)
    unsupported = ("task",)

    method: SingleMethod
    target: Annotated[str, Option("EXPERIMENT", "The experiment to decode.")]
    source: Annotated[
        Strings, Option("EXPERIMENT", "A source to try.", is_repeatable=True, default_text="all others")
    ] = ()


@dataclass(frozen=True, kw_only=True)
class BenchmarkConfig(ExperimentConfig):
    """The options of `benchmark`."""

    python_only = ("permutations",)
    unsupported = ("task",)

    method: Annotated[
        Any, Option("NAME", "If none is built in, a few fast built-in ones are added.", is_repeatable=True)
    ] = ()
    dataset: Annotated[
        Any,
        AsTuple,
        Option("NAME|PATH", "Each is a dataset of its own.", is_repeatable=True, default_text="15 real ones"),
    ] = ()
    reference: Annotated[
        Any,
        Option(
            "NAME|PATH",
            "Methods that can use a reference run with and without it.",
            is_repeatable=True,
            default_text="`studies`, for the real datasets",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class FitConfig(ExperimentConfig):
    """The options of `fit`."""

    python_only = ("repeats", "folds", "permutations")
    unsupported = ("scheduler", "rerun")
    logged_options = ("bootstrap", "fdr")

    method: SingleMethod
    task: SingleTask = None
    output: Annotated[Path, Option("FILE", "The model; maps and tables go next to it.")] = Path("model.tlbench")
    bootstrap: Annotated[int, Option("N", "Refit on N random halves of the subjects, for thresholded z-maps.")] = 0
    fdr: Annotated[float, Option("Q", "The false discovery rate of the z-maps.")] = 0.05
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.permutations or self.target_groups is not None or self.folds_of:
            raise InputError(
                "`fit` holds nothing out, so it takes no permutations, target_groups or folds_of. Use `sweep`."
            )
