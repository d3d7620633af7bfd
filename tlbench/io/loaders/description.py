"""The loader of TOML descriptions, which combine one or more sources into a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.datasets.task import EVERY_EXPERIMENT
from tlbench.exceptions import InputError, check_known_names

# An experiment section with no other keys refers to an experiment of the top-level source.
_ANNOTATION_KEYS = {"conditions", "description"}


def _get_default_conditions(section: Mapping[str, Any]) -> dict[str, Any]:
    """Return the section's `conditions` as the `LoadOptions.conditions` of every experiment."""
    if "conditions" in section:
        return {EVERY_EXPERIMENT: section["conditions"]}
    return {}


class _Description:
    """A parsed description, with the caller's options, which override it."""

    def __init__(self, path: Path, root: Mapping[str, Any], overrides: LoadOptions) -> None:
        self.path = path
        self.root = root
        self.overrides = overrides
        self.experiments: Mapping[str, Any] = root.get("experiments", {})
        self.covariates = {name: kind.lower() for name, kind in root.get("covariates", {}).items()}

    def load_parts(self) -> list[Dataset]:
        """Load a dataset for each experiment that has its own source settings, and one for the top-level source."""
        parts = []
        experiment_conditions = {}
        for name, section in self.experiments.items():
            if "source" not in self.root or not section.keys() <= _ANNOTATION_KEYS:
                parts.append(self._load_experiment(name, section))
            elif "conditions" in section:
                experiment_conditions[name] = section["conditions"]
        default_conditions = _get_default_conditions(self.root)
        conditions = default_conditions | experiment_conditions
        if "source" in self.root and (not parts or conditions != default_conditions):
            parts.append(self._load_sources(self.root, conditions, self.root.get("bids", {})))
        if not parts:
            raise InputError(f'{self.path} has no `source`. Add a line such as source = "samples.tsv".')
        return parts

    def _load_experiment(self, name: str, section: Mapping[str, Any]) -> Dataset:
        settings = {**self.root, **section}
        if "source" not in settings:
            raise InputError(f"{self.path}: experiment {name} needs a source.")
        bids_settings = self.root.get("bids", {}) | section.get("bids", {})
        data = self._load_sources(settings, _get_default_conditions(settings), bids_settings)
        if len(data.experiments) > 1:
            raise InputError(
                f"{self.path}: the source of {name} contains several experiments: {', '.join(data.experiments)}."
            )
        samples = data.samples.assign(experiment=name)
        if "study" in section:
            samples = samples.assign(study=section["study"])
        description = data.described_experiments.get(data.experiments[0], "")
        return replace(data, samples=samples, tasks=(), experiment_descriptions={name: description})

    def _load_sources(
        self, settings: Mapping[str, Any], conditions: Mapping[str, Any], bids_settings: Mapping[str, Any]
    ) -> Dataset:
        sources = []
        for name in settings["source"]:
            path = Path(self._resolve_path(name) or "")
            if path.suffix.lower() == ".toml":
                raise InputError(f"{self.path}: the source '{name}' cannot be another description.")
            is_named_dataset = not path.exists() and name == Path(name).stem and not bids_settings
            sources.append(name if is_named_dataset else str(path))
        assert self.overrides.load_nested
        return self.overrides.load_nested(sources, self._merge_options(settings, conditions, bids_settings))

    def _merge_options(
        self, settings: Mapping[str, Any], conditions: Mapping[str, Any], bids_settings: Mapping[str, Any]
    ) -> LoadOptions:
        overrides = self.overrides
        root = self.root
        mask_labels = overrides.mask_labels
        if not mask_labels:  # The description's mask_labels apply only to its own mask.
            mask_labels = () if overrides.mask else root.get("mask_labels", ())
        if bids_settings:
            bids_settings = {**bids_settings, "derivatives": self._resolve_path(bids_settings.get("derivatives"))}
        return replace(
            overrides,
            mask=overrides.mask or self._resolve_path(root.get("mask")),
            mask_labels=mask_labels,
            labels=overrides.labels or self._resolve_path(settings.get("labels")),
            features=overrides.features or settings.get("features", ()),
            missing=overrides.missing or root.get("missing", ()),
            keep=overrides.keep or root.get("keep", ()),
            columns=settings.get("columns", {}),
            conditions=conditions,
            covariates=self.covariates,
            bids=bids_settings,
            brainvoyager={**root.get("brainvoyager", {}), **settings.get("brainvoyager", {}), **overrides.brainvoyager},
        )

    def _resolve_path(self, name: str | None) -> str | None:
        """Resolve `name` against the description's directory."""
        if not name:
            return name
        return str(self.path.parent / Path(name.replace("\\", "/")).expanduser())


class DescriptionLoader(Loader):
    name = "description"
    summary = "A description: sources, column names, conditions, mask, covariates and tasks"
    suffixes = (".toml",)
    selects = True

    def load(self, source: str, options: LoadOptions) -> Dataset:
        from tlbench.io.description import read_description

        path = Path(source)
        root = read_description(path)
        description = _Description(path, root, options)
        data = Dataset.stack(description.load_parts())
        experiment_descriptions = {
            name: section["description"]
            for name, section in description.experiments.items()
            if "description" in section
        }
        may_change_experiments = options.for_model or options.column or options.keep
        if not may_change_experiments:
            check_known_names("experiment", experiment_descriptions, data.experiments)
        return replace(
            data,
            name=root.get("name", path.stem),
            tasks=root.get("tasks", data.tasks),
            covariates={**data.covariates, **description.covariates},
            simulated=data.simulated or root.get("simulated", False),
            description=root.get("description", data.description),
            credit=root.get("credit", data.credit),
            experiment_descriptions={**data.experiment_descriptions, **experiment_descriptions},
        )
