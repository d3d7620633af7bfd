"""Discovery of fMRIPrep's BOLD runs, with their events, confounds, masks and sidecars."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tlbench.datasets.samples import compute_natural_key
from tlbench.exceptions import InputError, format_list, make_unknown_name_error
from tlbench.io.file_errors import require_fetched
from tlbench.io.glm.model import BoldRun
from tlbench.io.text import read_text

log = logging.getLogger(__name__)

_DEFAULT_SPACE = "MNI152NLin2009cAsym"
_BOLD_PATTERN = "*_desc-preproc_bold.nii*"
_DIRECTORY_PATTERNS = ("", "sub-*/", "sub-*/ses-*/", "sub-*/func/", "sub-*/ses-*/func/")
_DERIVATIVE_ENTITIES = ("space", "cohort", "res", "den", "desc")
_VERSION_ENTITIES = ("part", "echo", "rec", "proc")  # Files that differ only in these contain the same scan.
_NUMERIC_ENTITIES = ("run", "echo")  # In these, 01 equals 1. All other entities are compared as text.


def _parse_entities(name: str) -> dict[str, str]:
    """Return the `key-value` pairs of a file name."""
    return dict(re.findall(r"([a-z]+)-([^_.]+)", name))


def _parse_scan_entities(path: Path) -> dict[str, str]:
    """Return the entities that identify a scan."""
    ignored_keys = (*_VERSION_ENTITIES, *_DERIVATIVE_ENTITIES)
    return {key: value for key, value in _parse_entities(path.name).items() if key not in ignored_keys}


def _find_files(root: Path, pattern: str) -> list[Path]:
    """Find the non-hidden files that match `pattern` at any level of the BIDS hierarchy, in natural order."""
    paths = []
    for directory_pattern in _DIRECTORY_PATTERNS:
        paths += [path for path in root.glob(directory_pattern + pattern) if not path.name.startswith(".")]
    return sorted(paths, key=lambda path: compute_natural_key(path.name))


class _IndexEntry(NamedTuple):
    path: Path
    depth: int
    entities: dict[str, object]


class _InheritanceIndex:
    """A lookup of the files that apply to a run under the BIDS inheritance principle."""

    def __init__(self, root: Path, paths: Iterable[Path], ignored_entities: Collection[str] = ()) -> None:
        self._ignored_entities = ("desc", *ignored_entities)
        self._entries_by_subject: dict[object, list[_IndexEntry]] = defaultdict(list)
        for path in paths:
            # A file in a subject's or a session's directory applies only there, whatever its name.
            directories = path.relative_to(root).parts[:-1]
            entities = self._normalize_entities(_parse_entities("_".join(directories)) | _parse_entities(path.name))
            self._entries_by_subject[entities.get("sub")].append(_IndexEntry(path, len(directories), entities))

    def _normalize_entities(self, entities: Mapping[str, str]) -> dict[str, object]:
        normalized: dict[str, object] = {}
        for key, value in entities.items():
            if key not in self._ignored_entities:
                normalized[key] = compute_natural_key(value) if key in _NUMERIC_ENTITIES else value
        return normalized

    def find_all(self, entities: Mapping[str, str]) -> list[Path]:
        """Find the applicable files in increasing precedence: by directory depth, then by number of entities."""
        run_entities = self._normalize_entities(entities)
        entries = self._entries_by_subject[None] + self._entries_by_subject[run_entities["sub"]]
        entries.sort(key=lambda entry: (entry.depth, len(entry.entities)))
        return [entry.path for entry in entries if entry.entities.items() <= run_entities.items()]

    def find_most_specific(self, entities: Mapping[str, str]) -> Path | None:
        paths = self.find_all(entities)
        return paths[-1] if paths else None


def _find_derivatives_directory(root: Path, requested_directory: str | None) -> Path:
    if requested_directory:
        candidates = [Path(requested_directory)]
    else:
        candidates = [root, root / "derivatives", *sorted(root.glob("derivatives/*/"))]
    directories = [directory for directory in candidates if _find_files(directory, _BOLD_PATTERN)]
    if not directories:
        raise InputError(
            "There is no fMRIPrep output (sub-*/func/*_desc-preproc_bold.nii.gz) in "
            f"{requested_directory or root / 'derivatives'}. "
            "Put it there, or name its directory as `derivatives` under [bids] in a description."
        )
    if len(directories) > 1:
        raise InputError(
            f"Several directories contain preprocessed runs: {format_list(directories)}. "
            "Name one as `derivatives` under [bids]."
        )
    return directories[0]


def _select_space(bold_paths: list[Path], requested_space: str | None) -> list[Path]:
    """Return the files in `requested_space`, or else in the default space, or else in the only one."""
    paths_by_space = defaultdict(list)  # The keys include any cohort and resolution, as in `MNI152Lin_res-2`.
    for path in bold_paths:
        match = re.search(r"_space-(.*)_desc-preproc", path.name)
        paths_by_space[match[1] if match else "native"].append(path)
    if requested_space in paths_by_space:
        return paths_by_space[requested_space]
    spaces = [space for space in paths_by_space if space.partition("_")[0] == (requested_space or _DEFAULT_SPACE)]
    if not spaces:
        if requested_space:
            raise make_unknown_name_error("space", requested_space, paths_by_space)
        spaces = list(paths_by_space)
    if len(spaces) > 1:
        raise InputError(f"The runs come in several spaces: {format_list(spaces)}. Name one as `space` under [bids].")
    return paths_by_space[spaces[0]]


def _rank_version(path: Path, requested_entities: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return a sort key that prefers the requested entities, then magnitudes, combined echoes and the first name."""
    entities = _parse_entities(path.name)
    mismatches = [
        compute_natural_key(entities.get(key, "")) != compute_natural_key(value)
        for key, value in requested_entities.items()
    ]
    is_magnitude = entities.get("part", "mag") == "mag"
    names = [compute_natural_key(entities.get(key, "")) for key in _VERSION_ENTITIES if key != "part"]
    return mismatches, not is_magnitude, names


def _select_scan_versions(bold_paths: list[Path], requested_entities: Mapping[str, Any]) -> list[Path]:
    """Return one file per scan.

    Reconstructions and echoes share their noise, so using two would put one scan on both sides of a fold.
    """
    for key, requested_value in requested_entities.items():
        values = {_parse_entities(path.name).get(key, "") for path in bold_paths}
        if not any(compute_natural_key(value) == compute_natural_key(requested_value) for value in values):
            raise make_unknown_name_error(key, requested_value, sorted(values - {""}))
    paths_by_scan = defaultdict(list)
    for path in bold_paths:
        entities = _parse_scan_entities(path)
        scan_key = frozenset({**entities, "run": compute_natural_key(entities.get("run", ""))}.items())
        paths_by_scan[scan_key].append(path)
    selected_paths = [
        min(paths, key=lambda path: _rank_version(path, requested_entities)) for paths in paths_by_scan.values()
    ]
    skipped_names = [path.name for path in bold_paths if path not in selected_paths]
    if skipped_names:
        log.warning(
            "Skipped, as other versions of a scan: %s. `rec` or `echo` under [bids] chooses.",
            format_list(skipped_names, 3),
        )
    return selected_paths


def _merge_sidecars(paths: Iterable[Path]) -> dict[str, Any]:
    """Merge JSON objects, with later files taking precedence."""
    sidecar: dict[str, Any] = {}
    for path in paths:
        require_fetched(path)
        try:
            sidecar |= json.loads(read_text(path))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a JSON object: {error}") from error
    return sidecar


def _filter_task_and_subjects(paths: Iterable[Path], settings: Mapping[str, Any]) -> list[Path]:
    """Apply the settings `task` and `exclude_subjects`."""
    excluded_subjects = {
        compute_natural_key(name.removeprefix("sub-")) for name in settings.get("exclude_subjects", ())
    }
    selected_paths = []
    for path in paths:
        entities = _parse_entities(path.name)
        matches_task = settings.get("task") in (None, entities.get("task"))
        if matches_task and compute_natural_key(entities.get("sub", "")) not in excluded_subjects:
            selected_paths.append(path)
    return selected_paths


def _find_bold_files(derivatives: Path, settings: Mapping[str, Any]) -> list[Path]:
    """Find one preprocessed file for each scan that `settings` selects."""
    all_paths = [
        path for path in _find_files(derivatives, _BOLD_PATTERN) if {"sub", "task"} <= _parse_entities(path.name).keys()
    ]
    paths = _filter_task_and_subjects(all_paths, settings)
    if not paths:
        tasks = sorted({_parse_entities(path.name)["task"] for path in all_paths})
        raise make_unknown_name_error(f"task in {derivatives}:", settings.get("task"), tasks)
    requested_entities = {key: settings[key] for key in ("rec", "echo") if key in settings}
    return _select_scan_versions(_select_space(paths, settings.get("space")), requested_entities)


def find_runs(root: Path, settings: Mapping[str, Any]) -> list[BoldRun]:
    """Find the preprocessed runs that have an events file. `settings` is a description's [bids] table."""
    derivatives = _find_derivatives_directory(root, settings.get("derivatives"))
    bold_paths = _find_bold_files(derivatives, settings)
    events_paths = _filter_task_and_subjects(_find_files(root, "*events.tsv"), settings)
    events_index = _InheritanceIndex(root, events_paths, ignored_entities=("echo", "part"))
    mask_index = _InheritanceIndex(derivatives, _find_files(derivatives, "*_desc-brain_mask.nii*"))
    confounds_index = _InheritanceIndex(derivatives, _find_files(derivatives, "*_desc-confounds_*.tsv"))
    raw_sidecar_index = _InheritanceIndex(root, _find_files(root, "*bold.json"), ignored_entities=("echo",))
    derived_sidecar_index = _InheritanceIndex(derivatives, _find_files(derivatives, "*_desc-preproc_bold.json"))

    runs = []
    names_without_events = []
    for bold_path in bold_paths:
        entities = _parse_entities(bold_path.name)
        events_path = events_index.find_most_specific(entities)
        if not events_path:
            names_without_events.append(bold_path.name)
            continue
        require_fetched(events_path)
        mask_path = mask_index.find_most_specific(entities)
        if mask_path and _parse_entities(mask_path.name).get("space") != entities.get("space"):
            mask_path = None
        run = BoldRun(
            bold_path=bold_path,
            events_path=events_path,
            confounds_path=confounds_index.find_most_specific(entities),
            mask_path=mask_path,
            entities=_parse_scan_entities(bold_path),
            sidecar=_merge_sidecars(raw_sidecar_index.find_all(entities) + derived_sidecar_index.find_all(entities)),
        )
        runs.append(run)
    if not runs:
        raise InputError(f"No preprocessed run in {derivatives} has an events file in {root}.")
    if names_without_events:
        log.warning("Skipped, having no events file: %s.", format_list(names_without_events))
    unused_events_paths = sorted(set(events_paths) - {run.events_path for run in runs})
    if unused_events_paths:
        log.warning("Skipped, having no preprocessed run: %s.", format_list(path.name for path in unused_events_paths))
    return runs
