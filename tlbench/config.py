"""The request that every command runs on: data, methods, tasks and settings, each option declared once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from tlbench.exceptions import InputError, make_unknown_name_error
from tlbench.model_selection.protocols import Protocol
from tlbench.utils import limits
from tlbench.utils.options import AsTuple, Option, OptionSet, Strings, to_strings, to_tuple

DEFAULT_MLFLOW_EXPERIMENT = "tlbench"
DEFAULT_TRIALS = 30
_SEARCHES = ("staged", "grid", "tpe", "random")

MASK_HELP = "A region of interest. `sweep` takes several, each by itself."

READING = "Reading data"
DESIGN = "Design"
SEARCH = "Search"
CROSS_VALIDATION = "Cross-validation"


def _to_single_mask(value: Any) -> Any:
    masks = to_tuple(value)
    if len(masks) > 1:
        raise InputError("Give one --mask. Only `tlbench sweep` takes several, and scores each by itself.")
    return masks[0] if masks else None


def _parse_overrides(value: Any) -> Any:
    """Convert texts of the form NAME=VALUE to a dict."""
    if isinstance(value, Mapping):
        return value
    overrides: dict[str, str] = {}
    for text in to_strings(value):
        name, _, values = (part.strip() for part in text.partition("="))
        if not (name and values):
            raise InputError(f"--set takes NAME=VALUE, such as --set C=1 or --set lam=10,1, not '{text}'.")
        if overrides.setdefault(name, values) != values:
            raise InputError(
                f"{name} is set twice. To search several values, write --set {name}={overrides[name]},{values}."
            )
    return overrides


def _choose_from(name: str, *choices: str) -> BeforeValidator:
    """Return a validator that suggests the closest choice, which a `Literal` would not."""

    def validate_choice(value: Any) -> Any:
        is_sampler = name == "search" and hasattr(value, "sample_independent")
        if value not in choices and not is_sampler:
            raise make_unknown_name_error(name, value, choices)
        return value

    return BeforeValidator(validate_choice)


Plugins: TypeAlias = Annotated[
    Strings,
    Option("FILE", "A Python file with more methods, steps or loaders.", READING, "--plugin", is_repeatable=True),
]
Repeats: TypeAlias = Annotated[PositiveInt, Option("N", "Repeats of the outer cross-validation.", CROSS_VALIDATION)]
Permutations: TypeAlias = Annotated[NonNegativeInt, Field(le=limits.MAX_PERMUTATIONS)]
MlflowExperiment: TypeAlias = Annotated[str, Option("NAME", "The MLflow experiment.", DESIGN)]
Overwrite: TypeAlias = Annotated[bool, Option("", "Replace existing files, whoever wrote them.")]
SingleMethod: TypeAlias = Annotated[Any, Option("NAME", "Such as disvm or center+tca; see `tlbench methods`.")]
SingleTask: TypeAlias = Annotated[str | None, Option("TASK", 'Such as "A&B->C", in quotes.')]


@dataclass(frozen=True)
class ReadOptions(OptionSet):
    """How a dataset is read."""

    mask: Annotated[
        Any,
        BeforeValidator(_to_single_mask),
        Option("IMAGE", MASK_HELP, READING, is_repeatable=True),
    ] = None
    mask_labels: Annotated[
        Sequence[int], AsTuple, Option("N", "An atlas value to keep.", READING, "--mask-label", is_repeatable=True)
    ] = ()
    labels: Annotated[Any, Option("TABLE", "The table that describes a 4-D image's volumes.", READING)] = None
    keep: Annotated[Strings, Option("LABEL", "Keep only these labels; also as A,B.", READING, is_repeatable=True)] = ()
    features: Annotated[
        Strings,
        Option(
            "PATTERN",
            "Feature columns, such as 'v*'; '!NAME' drops one, '+NAME' adds one.",
            READING,
            is_repeatable=True,
        ),
    ] = ()
    missing: Annotated[
        Strings, Option("VALUE", "A code for missing values, such as -9999, or none.", READING, is_repeatable=True)
    ] = ()
    column: Annotated[
        Any,
        Option("ROLE=NAME", "Give a column a role, as in experiment=site or ignore=age.", READING, is_repeatable=True),
    ] = ()
    covariate: Annotated[
        Any,
        Option(
            "NAME",
            "A covariate, such as age. Add =categorical or =continuous to say which.",
            READING,
            is_repeatable=True,
        ),
    ] = ()
    mirror: Annotated[Any, Option("URL|DIRECTORY", "Where to take downloads from.", READING)] = None


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(OptionSet):
    """How a method is evaluated. With the data, the task and the method, these determine every number."""

    protocol: Annotated[
        str,
        _choose_from("protocol", "auto", "subject", "new-subject", "cross", "sample", "unsupervised"),
        Option("NAME", "auto, subject, new-subject, cross, sample or unsupervised.", DESIGN),
    ] = "auto"
    group_by: Annotated[str, Option("COLUMN", "The unit that is held out.", DESIGN)] = "subject"
    repeats: Repeats = 10
    folds: Annotated[
        Annotated[int, Field(ge=2)] | Literal["all"],
        Option("N|all", "Outer folds; `all` leaves one group out.", CROSS_VALIDATION),
    ] = 5
    inner_splits: Annotated[
        PositiveInt, Field(le=limits.MAX_INNER_SPLITS), Option("N", "80/20 splits that score each trial.", SEARCH)
    ] = 20
    seed: Annotated[NonNegativeInt, Option("N", "Seed of the splits and of sampled searches.", DESIGN)] = 0
    search: Annotated[
        Any,
        _choose_from("search", *_SEARCHES),
        Option("NAME", "staged, grid, tpe or random; in Python also an Optuna sampler.", SEARCH),
    ] = "staged"
    trials: Annotated[
        Annotated[PositiveInt, Field(le=limits.MAX_TRIALS)] | None,
        Option("N", "Trials of a tpe or random search.", SEARCH, default_text=str(DEFAULT_TRIALS)),
    ] = None
    preprocess: Annotated[
        str, _choose_from("preprocess", "scale", "zscore", "none"), Option("NAME", "scale, zscore or none.", DESIGN)
    ] = "scale"
    zscore_by: Annotated[str, Option("COLUMN", "The groups that zscore works within.", DESIGN)] = "experiment"
    permutations: Annotated[
        Permutations, Option("N", "Repeat the whole evaluation with shuffled labels, for a p-value.")
    ] = 0
    target_groups: Annotated[
        NonNegativeInt | None,
        Option("N", "Train on the labels of only this many of the target's groups.", is_python_only=True),
    ] = None
    folds_of: Annotated[
        str | None,
        Option("TASK", "Use the protocol and folds of this task, which has more sources.", is_python_only=True),
    ] = None
    positive: Annotated[
        str | None,
        BeforeValidator(str),
        Option("LABEL", "The class that positive decision values and weights stand for.", DESIGN),
    ] = None

    def __post_init__(self) -> None:
        if self.trials and not self.trial_count:
            raise InputError(
                f"--trials applies to --search tpe or random; a {self.search} search tries its whole grid."
            )
        if self.zscore_by != EvaluationSettings.zscore_by and self.preprocess != "zscore":
            raise InputError("--zscore-by applies only with --preprocess zscore.")
        if self.folds_of and self.permutations:
            raise InputError("Sources are compared by paired tests, without permutations.")
        if "label" in (self.group_by, self.zscore_by):
            raise InputError("Rows cannot be grouped by 'label': that would leak the held-out labels.")

    @property
    def uses_target_labels(self) -> bool:
        """Whether the requested protocol trains on labels of the target."""
        return self.protocol == "auto" or Protocol(self.protocol).uses_target_labels

    @property
    def trial_count(self) -> int:
        """The number of trials of a sampled search; 0 for a grid search."""
        return 0 if self.search in ("staged", "grid") else self.trials or DEFAULT_TRIALS


@dataclass(frozen=True, kw_only=True)
class ExperimentConfig(EvaluationSettings, ReadOptions):
    """One validated request: data, methods, tasks, evaluation settings, and where to run and log it.

    Each command has a subclass that adds its own options.
    """

    logged_options: ClassVar[tuple[str, ...]] = ()
    """The command's own options that affect its results, and so are stored with each run."""

    method: Annotated[
        Any, Option("NAME", "Such as disvm or center+tca; `paper` is the paper's ten.", is_repeatable=True)
    ]
    task: Annotated[
        Any,
        BeforeValidator(to_strings),
        Option(
            "TASK", 'Such as "A&B->C", "A->A", "*->B" or "*->*", in quotes; or `pairs` or `paper`.', is_repeatable=True
        ),
    ] = ()
    dataset: Annotated[
        Any,
        Option(
            "NAME|PATH",
            "See `tlbench datasets`. Several files become one dataset.",
            is_repeatable=True,
            default_text="simulated",
        ),
    ] = "simulated"
    reference: Annotated[
        Any,
        Option("NAME|PATH", "Maps of other studies, whose noise adaptive-rls and whiten learn.", is_repeatable=True),
    ] = None
    plugins: Plugins = ()
    set: Annotated[
        Mapping[str, Any],
        BeforeValidator(_parse_overrides),
        Option("NAME=VALUE", "Fix a parameter, or search A,B,C or LOW..HIGH[:log].", DESIGN, is_repeatable=True),
    ] = field(default_factory=dict)
    mlflow_experiment: MlflowExperiment = DEFAULT_MLFLOW_EXPERIMENT
    workers: Annotated[
        NonNegativeInt | None,
        Option("N", "Size of the local cluster; 0 runs in this process.", CROSS_VALIDATION, default_text="all cores"),
    ] = None
    scheduler: Annotated[
        Any, Option("ADDRESS|FILE", "An existing Dask cluster; in Python also a cluster or client.", CROSS_VALIDATION)
    ] = None
    rerun: Annotated[bool, Option("", "Recompute what MLflow already holds.", CROSS_VALIDATION)] = False
    progress: Annotated[bool, Option("", "Show a progress bar.", is_python_only=True)] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler is not None and self.workers is not None:
            raise InputError("Give either --workers or --scheduler: an existing cluster has its own workers.")

    @property
    def settings(self) -> EvaluationSettings:
        """The evaluation settings alone, which is all that workers receive."""
        return EvaluationSettings(**self.select_options(EvaluationSettings))

    @property
    def read_options(self) -> dict[str, Any]:
        """The options for reading the dataset."""
        return self.select_options(ReadOptions)


def format_values(value: Any) -> list[str]:
    """Convert an option's value to the texts that the command line would give for it."""
    if isinstance(value, Mapping):
        return [f"{key}={item}" if item else key for key, item in value.items()]
    return list(to_strings(value))


def format_arguments(options: Mapping[str, Any]) -> list[str]:
    """Convert options of `ExperimentConfig`, given as plain values, to command-line arguments."""
    flags = {option_field.name: option_field.flag for option_field in ExperimentConfig.list_options()}
    arguments = []
    for name, value in options.items():
        for text in format_values(value):
            arguments += [flags[name], text]
    return arguments


def merge_options(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, list[str]]:
    """Concatenate the values of each option, without repetition."""
    return {
        name: list(dict.fromkeys([*to_strings(first.get(name)), *to_strings(second.get(name))]))
        for name in {**first, **second}
    }
