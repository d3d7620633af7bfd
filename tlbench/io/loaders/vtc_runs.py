"""Datasets of single-trial z-maps, from BrainVoyager VTCs and their protocols."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from tlbench.datasets import ingestion
from tlbench.datasets.bounding_box import STANDARD_SPACES, BoundingBox
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import LoadOptions
from tlbench.datasets.roles import resolve_design_roles
from tlbench.datasets.samples import infer_covariate_kind
from tlbench.datasets.selection import find_spelling_conflict
from tlbench.exceptions import InputError, check_known_names, format_list
from tlbench.io.brainvoyager.prt import read_prt
from tlbench.io.brainvoyager.sdm import read_sdm
from tlbench.io.brainvoyager.vtc import VtcHeader, build_vtc_space, read_vtc_header
from tlbench.io.glm.events import NoUsableEventsError
from tlbench.io.glm.model import BoldRun, RunModel
from tlbench.io.glm.z_maps import load_z_maps
from tlbench.io.images.image_names import VTC_SUFFIXES, resolve_image_path
from tlbench.io.images.masks import read_region
from tlbench.io.tabular.sheet import Sheet

log = logging.getLogger(__name__)

_BASELINE_NAME = re.compile(r"fix(ation)?([ _-]?cross)?|rest|baseline|null|blank|iti", re.IGNORECASE)
_MIN_REPETITION_SECONDS = 0.05
_MAX_REPETITION_SECONDS = 30.0
_MAX_EVENT_COVERAGE = 0.97  # Fraction of a run's duration.
_SETTINGS_HINT = "under [brainvoyager] in a description"


def load_single_run(path: Path, options: LoadOptions) -> Dataset:
    """Load one VTC, with the protocol `options.labels` or else the one that belongs to it."""
    protocol_path = Path(options.labels) if options.labels else _find_protocol(path)
    data = _build_trial_dataset(path.name, [BoldRun(path, protocol_path)], pd.DataFrame(index=[0]), options)
    if not options.for_model:
        log.warning(
            "%s is one run, whose trials share their noise, so accuracy within it can mislead. "
            "List several runs in a table, so that entire runs are held out.",
            path.name,
        )
    return data


def load_run_table(sheet: Sheet, vtc_column: int, options: LoadOptions) -> Dataset:
    """Load the runs of a table that has one VTC per row, in the column with index `vtc_column`."""
    role_columns = ingestion.get_declared_roles(options)
    role_columns.pop("label", None)  # Labels come from the protocols.
    role_indices = resolve_design_roles(str(sheet.path), sheet.header, role_columns)
    if "label" in role_indices:
        raise InputError(
            f"{sheet.path} lists VTCs, whose labels come from their protocols. "
            f"Rename its column '{sheet.header[role_indices['label']]}'."
        )
    directory = sheet.path.parent
    run_table = _build_run_table(sheet, options)
    protocol_paths = _pop_path_column(run_table, ("protocol", "prt"), directory)
    confound_paths = _pop_path_column(run_table, ("confounds", "sdm"), directory)

    runs: list[BoldRun] = []
    for row, cell in enumerate(sheet.get_strings(vtc_column)):
        location = sheet.format_location(row)
        if not cell.lower().endswith(VTC_SUFFIXES):
            raise InputError(f"{location} names '{cell}', and the other rows name VTCs.")
        vtc_path = resolve_image_path(directory, cell, location)
        if any(vtc_path.samefile(run.bold_path) for run in runs):
            raise InputError(f"{location}: {cell} is listed twice.")
        runs.append(BoldRun(vtc_path, protocol_paths[row] or _find_protocol(vtc_path), confound_paths[row]))
    if "path" not in role_indices:
        run_table = run_table.rename(columns={sheet.header[vtc_column]: "path"})
    if "run" not in role_indices and "run" not in role_columns:
        run_table["run"] = [str(row + 1) for row in range(len(run_table))]
    return _build_trial_dataset(sheet.path.name, runs, run_table, options)


def _build_run_table(sheet: Sheet, options: LoadOptions) -> pd.DataFrame:
    """Return the named columns as strings, except for continuous covariates, which may have decimal commas."""
    kinds = {name.casefold(): kind for name, kind in ingestion.get_declared_covariates(options).items()}
    table = pd.DataFrame({name: sheet.get_strings(index) for index, name in enumerate(sheet.header) if name})
    for index, name in enumerate(sheet.header):
        if name.casefold() not in kinds:
            continue
        kind = kinds[name.casefold()] or infer_covariate_kind(name, table[name])
        if kind == "continuous":
            table[name] = sheet.parse_column(np.arange(len(table)), index)
    return table


def _pop_path_column(table: pd.DataFrame, aliases: Sequence[str], directory: Path) -> list[Path | None]:
    """Remove the first column named in `aliases`, and return its paths, with None where there is none."""
    for name in table.columns:
        if name.casefold() in aliases:
            return [directory / cell.replace("\\", "/") if cell else None for cell in table.pop(name).tolist()]
    return [None] * len(table)


def _find_protocol(vtc_path: Path) -> Path:
    """Find the protocol with the VTC's name, or else the one that its header links to."""
    linked_protocol = read_vtc_header(vtc_path).linked_protocol
    default_path = vtc_path.with_name(re.sub(r"(?i)\.vtc(\.gz)?$", ".prt", vtc_path.name))
    directory = vtc_path.parent
    # The link may be a path on another computer.
    for path in (default_path, directory / linked_protocol, directory / PureWindowsPath(linked_protocol).name):
        if path.is_file():
            return path
    problem = f"{vtc_path} has no protocol {default_path.name}"
    if linked_protocol:
        problem += f", and its linked protocol {linked_protocol} does not exist"
    raise InputError(f"{problem}. Name it with --labels, or in a table's 'protocol' column.")


def _drop_baseline(events: pd.DataFrame, path: Path, run_seconds: float, settings: Mapping[str, Any]) -> pd.DataFrame:
    """Drop the rest periods that protocols often list, with which the regressors would sum to the constant."""
    conditions = events["trial_type"].unique().tolist()
    baseline_conditions = settings.get("baseline", [name for name in conditions if _BASELINE_NAME.fullmatch(name)])
    events = events[~events["trial_type"].isin(baseline_conditions)]
    if events.empty:
        raise InputError(f"{path} has no condition besides the baseline.")
    times = np.linspace(0, run_seconds, 1000, endpoint=False)[:, None]
    onsets = events["onset"].to_numpy()
    offsets = (events["onset"] + events["duration"]).to_numpy()
    coverage = ((times >= onsets) & (times <= offsets)).any(axis=1).mean()
    if "baseline" not in settings and coverage > _MAX_EVENT_COVERAGE:
        raise InputError(
            f'The conditions of {path} cover the entire run. Name the baseline, as in baseline = "{conditions[0]}" '
            f"{_SETTINGS_HINT}, or set baseline = []."
        )
    return events


def _build_run_model(run: BoldRun, header: VtcHeader, settings: Mapping[str, Any]) -> tuple[RunModel, set[str]]:
    """Return the run's GLM, and the conditions that it omits as the baseline."""
    repetition_time = settings.get("repetition_time") or header.repetition_time
    if not _MIN_REPETITION_SECONDS <= repetition_time <= _MAX_REPETITION_SECONDS:
        raise InputError(
            f"{run.bold_path} has a TR of {repetition_time:g} s. Set `repetition_time`, in seconds, {_SETTINGS_HINT}."
        )
    run_seconds = header.volume_count * repetition_time
    all_events = read_prt(run.events_path, repetition_time)
    events = _drop_baseline(all_events, run.events_path, run_seconds, settings)
    confounds = read_sdm(run.confounds_path, header.volume_count) if run.confounds_path else None
    try:
        model = RunModel.from_events(run, events, repetition_time, (*header.box.grid, header.volume_count), settings)
    except NoUsableEventsError:
        raise InputError(
            f"No interval of {run.events_path} falls within the {header.volume_count} volumes of {run.bold_path}."
        ) from None
    late_count = int((events["onset"] >= run_seconds).sum())
    if late_count:
        log.warning(
            "%d intervals of %s start after the end of %s.", late_count, run.events_path.name, run.bold_path.name
        )
    baseline_conditions = set(all_events["trial_type"]) - set(events["trial_type"])
    return replace(model, confounds=confounds, vtc_affine=header.box.affine), baseline_conditions


def _check_conditions(
    conditions: Sequence[str], baseline_conditions: Sequence[str], settings: Mapping[str, Any], options: LoadOptions
) -> None:
    check_known_names("baseline condition", settings.get("baseline", ()), [*baseline_conditions, *conditions])
    if spellings := find_spelling_conflict(conditions, options):
        raise InputError(f"The protocols have both '{spellings[0]}' and '{spellings[1]}'. Use one spelling.")
    if baseline_conditions and "baseline" not in settings:
        log.warning(
            "Taken as the baseline, without patterns: %s. `baseline` %s changes this.",
            format_list(baseline_conditions),
            _SETTINGS_HINT,
        )


def _check_geometry(runs: Sequence[BoldRun], headers: Sequence[VtcHeader], options: LoadOptions) -> None:
    """Check that all runs have the same bounding box and that the mask fits it, before the slow GLMs are fitted."""
    box = headers[0].box
    for run, header in zip(runs, headers):
        for field, actual, expected in zip(BoundingBox._fields, header.box, box):
            if actual != expected:
                raise InputError(
                    f"{run.bold_path} is in another space than {runs[0].bold_path}: "
                    f"{field.replace('_', ' ')} {actual}, not {expected}."
                )
    if box.reference_space not in STANDARD_SPACES and "vmr_voxel_size" not in options.brainvoyager:
        log.warning(
            "The VTCs are not in TAL or MNI space, and do not record their VMR's voxel size. It is taken as 1 mm; "
            "set `vmr_voxel_size` %s.",
            _SETTINGS_HINT,
        )
    if options.mask and not options.for_model:
        read_region(options, build_vtc_space(box))


def _build_trial_dataset(name: str, runs: Sequence[BoldRun], run_table: pd.DataFrame, options: LoadOptions) -> Dataset:
    """Fit the GLMs and build the dataset. `run_table` has a row of metadata for each of `runs`."""
    settings = {"single_trials": True, **options.brainvoyager}
    vtc_headers = [read_vtc_header(run.bold_path, settings) for run in runs]
    models = []
    baseline_conditions: set[str] = set()
    for run, header in zip(runs, vtc_headers):
        model, run_baseline_conditions = _build_run_model(run, header, settings)
        models.append(model)
        baseline_conditions |= run_baseline_conditions
    map_table = pd.concat(
        [model.map_table.assign(model=index) for index, model in enumerate(models)], ignore_index=True
    )
    _check_conditions(map_table["condition"].unique().tolist(), sorted(baseline_conditions), settings, options)

    def format_location(row: int) -> str:
        return str(runs[map_table["model"][row]].bold_path)

    run_columns = run_table.iloc[map_table["model"]].reset_index(drop=True)
    trial_columns = map_table.drop(columns=["model", "regressor"]).rename(columns={"condition": "label"})
    columns = dict(run_columns.items()) | dict(trial_columns.items())
    samples, headers, left_out = ingestion.parse_samples(name, columns, options, format_location)
    ingestion.check_undeclared_subjects(name, samples, options, [*headers.values(), *trial_columns])
    _check_geometry(runs, vtc_headers, options)
    box = vtc_headers[0].box
    if box.reference_space == "NATIVE" and "subject" in samples and samples["subject"].nunique() > 1:
        log.warning("The VTCs are in native space, where voxels do not correspond between subjects.")

    X, space = load_z_maps(map_table.loc[samples.index], models, options, box)
    return Dataset(X, samples, name, space=space, checked=True, headers=headers, left_out=left_out)
