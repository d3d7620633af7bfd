"""The files of regions and searchlights: written where the user asks, and logged to MLflow in any case."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

import pandas as pd

from tlbench.datasets.dataset import Dataset
from tlbench.datasets.regions import Regions
from tlbench.exceptions import InputError
from tlbench.models.maps import MAP_SUFFIXES, append_suffix, get_header_description, write_maps
from tlbench.utils.files import to_csv, write_text
from tlbench.utils.outputs import check_outputs, is_registered_output, register_outputs
from tlbench.utils.plotting import save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tlbench.workflows.tracked_sweep import FinishedRun

# The name of each map, its column in the scores, and its value where nothing was scored.
_MAPS = (("accuracy", "accuracy", 0.0), ("p", "p_value", 1.0))


class ScanOutputs:
    """A scan's output files. The constructor checks that they may be written, which is done in a `with` block.

    A file's name is `prefix` with one of `suffixes`, or with one of `map_stems` and the name of a map.
    """

    def __init__(
        self,
        prefix: Path | None,
        purpose: str,
        overwrite: bool,
        data: Dataset,
        suffixes: Sequence[str],
        map_stems: Sequence[str] = ("",),
    ) -> None:
        if prefix and (prefix.is_dir() or not prefix.name):
            raise InputError(f"--output is the start of the files' names, such as {prefix / 'result'}.")
        self.files: list[Path] = []
        self._scratch_directory = None
        if prefix is None:
            self._scratch_directory = TemporaryDirectory()
            prefix = Path(self._scratch_directory.name, "result")
        self._prefix = prefix
        self._purpose = purpose
        self._data = data
        map_suffixes = [f"{stem}_{name}{ending}" for stem in map_stems for name, *_ in _MAPS for ending in MAP_SUFFIXES]
        self._possible_paths = [append_suffix(prefix, suffix) for suffix in (*suffixes, *map_suffixes)]
        check_outputs(self._possible_paths, purpose, overwrite)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._scratch_directory:
            self._scratch_directory.cleanup()
            self.files = []
            return
        register_outputs(self.files, self._purpose)
        for path in self._possible_paths:
            if not error_type and path not in self.files and is_registered_output(path, self._purpose):
                path.unlink()  # It belongs to the result that has just been replaced.

    def _add_file(self, path: Path, runs: Sequence["FinishedRun"]) -> None:
        self.files.append(path)
        for run in runs:
            run.writer.attach_file(path)

    def write_table(self, suffix: str, table: pd.DataFrame, runs: Sequence["FinishedRun"]) -> None:
        self._add_file(write_text(append_suffix(self._prefix, suffix), to_csv(table)), runs)

    def write_figure(self, figure: "Figure", runs: Sequence["FinishedRun"]) -> None:
        path = append_suffix(self._prefix, ".png")
        save_figure(figure, path)
        self._add_file(path, runs)

    def write_maps(self, stem: str, regions: Regions, run: "FinishedRun") -> None:
        space = self._data.space
        assert space
        scores = run.result.tables["scores"]
        note = get_header_description(self._data.simulated)
        for name, column, fill_value in _MAPS:
            if column in scores:
                values = regions.map_scores_to_features(
                    scores[column].fillna(fill_value).to_numpy(), self._data.X.shape[1], fill_value
                )
                path_stem = append_suffix(self._prefix, f"{stem}_{name}")
                for path in write_maps(path_stem, values[None], [name], space, note, fill_value):
                    self._add_file(path, [run])
