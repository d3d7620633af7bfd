"""The first-level GLM of one run, whose z-maps are cached by the content of its inputs."""

import hashlib
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import pandas as pd

from tlbench.exceptions import InputError, format_list
from tlbench.io.brainvoyager.vtc import read_time_courses
from tlbench.io.glm.events import clip_events, has_recorded_response
from tlbench.io.map_source import translate_read_errors
from tlbench.utils.arrays import Array
from tlbench.utils.cache import get_cache_directory
from tlbench.utils.files import write_atomically


@dataclass(frozen=True)
class BoldRun:
    """The files of one functional run. Only BIDS runs have `mask_path`, `entities` and `sidecar`."""

    bold_path: Path
    events_path: Path
    confounds_path: Path | None = None
    mask_path: Path | None = None
    entities: Mapping[str, str] = field(default_factory=dict)
    sidecar: Mapping[str, Any] = field(default_factory=dict)


def _assign_condition_regressors(events: pd.DataFrame, conditions: list[str]) -> tuple[pd.Series, pd.DataFrame]:
    """Return each event's regressor index, with one regressor per condition, and the map table of `conditions`."""
    regressor_indices = {name: index for index, name in enumerate(sorted(set(events["trial_type"])))}
    map_table = pd.DataFrame({"condition": conditions, "regressor": [regressor_indices[name] for name in conditions]})
    return events["trial_type"].map(regressor_indices), map_table


def _assign_trial_regressors(
    events: pd.DataFrame, events_path: Path, last_volume_time: float
) -> tuple[pd.Series, pd.DataFrame]:
    """Return each event's regressor index, with one regressor per event, and the map table of the recorded trials."""
    duplicates = events[events.duplicated(["onset", "duration"], keep=False)]
    if not duplicates.empty:
        onset = duplicates["onset"].min()
        conditions = duplicates["trial_type"][duplicates["onset"] == onset].unique()
        raise InputError(
            f"{events_path} has events of {format_list(conditions)} at the same time, {onset:g} s, "
            "so their single trials cannot be separated. List each trial once."
        )
    regressors = events["onset"].rank(method="first").astype(int) - 1
    map_table = events.rename(columns={"trial_type": "condition"}).assign(trial=regressors + 1, regressor=regressors)
    map_table = map_table[has_recorded_response(events, last_volume_time)].sort_values("trial")
    return regressors, map_table.drop(columns=["duration", "modulation"], errors="ignore")


@dataclass
class RunModel:
    """The specification of one run's GLM. It is small enough to send to a worker process."""

    run: BoldRun
    events: pd.DataFrame
    """The events to model, with the index of each one's `regressor`."""
    map_table: pd.DataFrame
    """A row for each z-map: its `condition` and `regressor`, and for single trials `trial`, `onset` and any weights."""
    nilearn_parameters: dict[str, Any]
    """Keyword arguments of nilearn's FirstLevelModel."""
    bold_byte_count: int
    """The size of the time courses in double precision."""
    confounds: pd.DataFrame | None = None
    vtc_affine: Array | None = None
    """Set only for a VTC, whose header does not determine its affine."""

    @classmethod
    def from_events(
        cls,
        run: BoldRun,
        events: pd.DataFrame,
        repetition_time: float,
        bold_shape: tuple[int, ...],
        settings: Mapping[str, Any],
    ) -> "RunModel":
        """Build a model without confounds.

        Parameters
        ----------
        run : BoldRun
        events : DataFrame
            The columns `onset` and `duration` in seconds, `trial_type`, and optionally `modulation`.
        repetition_time : float
            In seconds.
        bold_shape : tuple of int
            (*grid_shape, n_volumes).
        settings : dict
            A description's [bids] or [brainvoyager] table.

        Returns
        -------
        RunModel
        """
        nilearn_parameters = {
            "t_r": repetition_time,
            # fMRIPrep corrects slice timing to the middle of the volume.
            "slice_time_ref": run.sidecar.get("StartTime", 0) / repetition_time,
            "hrf_model": settings.get("hrf_model", "glover"),
            "high_pass": settings.get("high_pass", 0.01),
            "smoothing_fwhm": settings.get("smoothing_fwhm") or None,
        }
        last_volume_time = (bold_shape[-1] - 1) * repetition_time
        events, conditions = clip_events(events, last_volume_time)
        if settings.get("single_trials"):
            regressors, map_table = _assign_trial_regressors(events, run.events_path, last_volume_time)
            events = events.assign(modulation=1.0)  # Each trial's coefficient absorbs its amplitude.
        else:
            regressors, map_table = _assign_condition_regressors(events, conditions)
        return cls(run, events.assign(regressor=regressors), map_table, nilearn_parameters, 8 * math.prod(bold_shape))

    @cached_property
    def cache_directory(self) -> Path:
        """A directory named after the hash of the inputs, the parameters, nilearn's version and this module."""
        tables = [None if table is None else table.to_csv(index=False) for table in (self.events, self.confounds)]
        inputs = [tables, self.nilearn_parameters, self.vtc_affine, version("nilearn")]
        digest = hashlib.sha256(repr(inputs).encode() + Path(__file__).read_bytes())
        for path in filter(None, (self.run.bold_path, self.run.mask_path)):
            with translate_read_errors(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return get_cache_directory("glm") / digest.hexdigest()[:32]

    def get_map_path(self, regressor: int) -> Path:
        return self.cache_directory / f"{regressor}.nii.gz"

    def _read_bold(self) -> tuple[Array, Array]:
        """Return the float32 time courses of shape (*grid_shape, n_volumes), and their affine."""
        path = self.run.bold_path
        if self.vtc_affine is not None:
            return read_time_courses(path).astype(np.float32, copy=False), self.vtc_affine
        with translate_read_errors(path):
            image = nibabel.load(path)
            return image.get_fdata(dtype=np.float32, caching="unchanged"), image.affine

    def _compute_mask(self, time_courses: Array) -> Array:
        """Return the voxels that vary over time and are in the run's brain mask, if it has one."""
        mask = np.ptp(time_courses, axis=3) > 0
        if self.run.mask_path:
            with translate_read_errors(self.run.mask_path):
                mask &= np.asarray(nibabel.load(self.run.mask_path).dataobj).reshape(mask.shape) > 0
        return mask

    def fit(self, regressors: Sequence[int]) -> None:
        """Fit the GLM to all events, and write the z-maps of `regressors` to the cache."""
        from nilearn.glm.first_level import FirstLevelModel
        from threadpoolctl import threadpool_limits

        time_courses, affine = self._read_bold()
        mask = self._compute_mask(time_courses)
        # Regressors get synthetic names, because nilearn evaluates a contrast's name as an expression.
        events = self.events.filter(["onset", "duration", "modulation"])
        events = events.assign(trial_type=[f"regressor{regressor}" for regressor in self.events["regressor"]])
        try:
            # One BLAS thread: the many small decompositions are far slower when threads compete for busy cores.
            with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), threadpool_limits(1):
                mask_image = nibabel.Nifti1Image(mask.astype(np.uint8), affine)
                bold_image = nibabel.Nifti1Image(np.nan_to_num(time_courses, copy=False), affine)
                model = FirstLevelModel(mask_img=mask_image, **self.nilearn_parameters)
                model.fit(bold_image, events, self.confounds)
                volume_count, regressor_count = model.design_matrices_[0].shape
                if regressor_count >= volume_count:
                    raise ValueError(
                        f"it has {regressor_count} regressors, with drifts and confounds, for {volume_count} volumes."
                    )
                for regressor in regressors:
                    z_map = model.compute_contrast(f"regressor{regressor}")
                    z_map.set_data_dtype(np.float32)
                    with write_atomically(self.get_map_path(regressor)) as temporary_path:
                        z_map.to_filename(temporary_path)
        except (ValueError, TypeError) as error:
            raise InputError(f"The GLM of {self.run.bold_path} failed: {error}") from error
