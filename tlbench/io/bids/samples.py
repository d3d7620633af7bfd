"""The sample table and the run models of a BIDS directory, built without fitting any GLM."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from tlbench.datasets.ingestion import get_declared_covariates
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.samples import find_site_column, standardize_samples
from tlbench.datasets.selection import select_conditions
from tlbench.exceptions import InputError, check_known_names, format_list
from tlbench.io.bids.confounds import read_confounds
from tlbench.io.bids.events import read_events
from tlbench.io.bids.layout import find_runs
from tlbench.io.file_errors import require_fetched
from tlbench.io.glm.events import NoUsableEventsError
from tlbench.io.glm.model import BoldRun, RunModel
from tlbench.io.images.image_file import ImageFile
from tlbench.io.text import read_tsv

log = logging.getLogger(__name__)


def describe_maps(root: Path, options: LoadOptions) -> tuple[pd.DataFrame, list[RunModel]]:
    """Return a table with a row for each z-map, and the run models that its `model` column indexes."""
    models = _build_run_models(root, options.bids)
    study = root.resolve().name
    rows = []
    for model_index, model in enumerate(models):
        design_columns = _build_design_columns(model.run.entities)
        for record in model.map_table.to_dict("records"):
            rows.append(
                {"label": record["condition"], **design_columns, "study": study, **record, "model": model_index}
            )
    samples = select_conditions(standardize_samples(pd.DataFrame(rows)), options)
    _warn_about_missing_conditions(samples, models)
    if "confounds" not in options.bids:
        names = [model.run.bold_path.name for model in models if model.confounds is None]
        if names:
            log.warning("Modelled without confounds, as fMRIPrep's are missing: %s.", format_list(names, 2))
    return _join_participants(samples, root, options), models


def _build_run_model(run: BoldRun, settings: Mapping[str, Any]) -> RunModel:
    events = read_events(run.events_path)
    require_fetched(run.bold_path, run.mask_path, run.confounds_path)
    repetition_time = settings.get("repetition_time") or run.sidecar.get("RepetitionTime")
    if not repetition_time:
        raise InputError(f"No sidecar gives the RepetitionTime of {run.bold_path}. Set `repetition_time` under [bids].")
    file = ImageFile(run.bold_path)
    model = RunModel.from_events(run, events, float(repetition_time), (*file.map_shape, file.map_count), settings)
    return replace(model, confounds=read_confounds(run, settings.get("confounds"), file.map_count))


def _build_run_models(root: Path, settings: Mapping[str, Any]) -> list[RunModel]:
    """Build a model for each run that has usable events, and report the other runs."""
    models = []
    skipped_names_by_reason: dict[str, list[str]] = {}
    for run in find_runs(root, settings):
        try:
            models.append(_build_run_model(run, settings))
        except NoUsableEventsError as error:
            skipped_names_by_reason.setdefault(str(error), []).append(run.bold_path.name)
    messages = [f"Skipped, as {reason}: {format_list(names)}." for reason, names in skipped_names_by_reason.items()]
    if not models:
        raise InputError(f"No run in {root} has events to model. {' '.join(messages)}")
    for message in messages:
        log.warning(message)
    return models


def _build_design_columns(entities: Mapping[str, str]) -> dict[str, str]:
    """Map a run's entities to sample columns. Entities such as `ses` and `acq` become part of the run's name."""
    run_name_parts = [f"{key}-{value}" for key, value in entities.items() if key not in ("sub", "task", "run")]
    run_name_parts.append(entities.get("run", "1"))
    columns = {"experiment": entities["task"], "subject": entities["sub"], "run": "_".join(run_name_parts)}
    if "ses" in entities:
        columns["session"] = entities["ses"]
    return columns


def _warn_about_missing_conditions(samples: pd.DataFrame, models: Sequence[RunModel]) -> None:
    for experiment, experiment_samples in samples.groupby("experiment"):
        condition_counts = experiment_samples.groupby("model")["condition"].nunique()
        incomplete_indices = condition_counts.index[condition_counts < experiment_samples["condition"].nunique()]
        if len(incomplete_indices):
            log.warning(
                "In %s, a condition never occurs during the scan, and so has no map, in: %s.",
                experiment,
                format_list(models[index].run.events_path.name for index in incomplete_indices),
            )


def _join_participants(samples: pd.DataFrame, root: Path, options: LoadOptions) -> pd.DataFrame:
    """Add the requested covariates, and the site if there is one, from participants.tsv."""
    path = root / "participants.tsv"
    names = [name for name in get_declared_covariates(options) if name not in samples]
    if names or path.exists():
        require_fetched(path)
    if names and not path.exists():
        raise InputError(f"{root} has no participants.tsv to take {format_list(names)} from.")
    try:
        participants = read_tsv(path)
        participants.index = participants.pop("participant_id").str.removeprefix("sub-")
    except (ValueError, KeyError) as error:
        if not names:
            return samples
        raise InputError(f"{path} is not a tab-separated table with a participant_id column.") from error
    participants = participants[~participants.index.duplicated()].replace(["", "n/a"], None)
    participants = participants.reindex(samples["subject"])
    lowercase_names = [name.casefold() for name in names]
    check_known_names(f"column of {path}:", lowercase_names, participants.columns)
    for name in names:
        incomplete_subjects = participants.index[participants[name.casefold()].isna()].unique().tolist()
        if incomplete_subjects:
            raise InputError(
                f"{path} has no {name} for subject {format_list(incomplete_subjects)}. "
                "Fill it in, or name them as `exclude_subjects` under [bids]."
            )
    site_column = find_site_column(participants)
    if site_column and site_column not in lowercase_names:
        names.append(site_column)
    return samples.assign(**{name: participants[name.casefold()].to_numpy() for name in names})
