"""Simulated brain maps in the layout of the paper's experiments.

A map is a sum of smooth random fields: offsets for its experiment, its subject and their pairing, a
condition effect, and noise. The fields are drawn on a fixed lattice and evaluated on any voxel grid,
so every size of the dataset poses nearly the same problem.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tlbench.datasets.builtin import paper
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.datasets.space import ImageSpace
from tlbench.utils.arrays import Array

_LATTICE_SHAPE = (16, 19, 16)
_BASIS_WIDTH = 0.7  # The standard deviation of a basis function, in lattice steps.
_FIELD_OF_VIEW_MM = np.array([182.0, 218.0, 182.0])
_ORIGIN_MM = (-90, -126, -72)
# Grouping level → amplitude, relative to the noise of one map. A cell is one subject in one experiment.
_OFFSET_AMPLITUDES = {"experiment": 0.5, "subject": 1.0, "cell": 0.5}
_EFFECT_AMPLITUDES = {"paradigm": 0.05, "experiment": 0.03, "subject": 0.03}


def build_paper_samples() -> pd.DataFrame:
    """Build a sample table with the paper's counts: two runs per subject, and one map per run and condition.

    With an odd count, the last subject has one run.
    """
    rows = []
    for experiment, (study, run_count) in paper.EXPERIMENTS.items():
        for run_index in range(run_count):
            subject = run_index // 2 + 1
            run = run_index % 2 + 1
            for label in ("negative", "positive"):
                rows.append({"label": label, "experiment": experiment, "study": study, "subject": subject, "run": run})
    return pd.DataFrame(rows)


def build_ellipsoid_space(grid_shape: tuple[int, int, int], voxel_count: int) -> ImageSpace:
    """Build a space whose mask is an ellipsoid of the `voxel_count` most central voxels of the grid."""
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in grid_shape), sparse=True, indexing="ij")
    squared_radius = sum(axis**2 for axis in axes)
    mask = np.zeros(grid_shape, bool)
    mask.flat[np.argsort(squared_radius, axis=None, kind="stable")[:voxel_count]] = True
    affine = np.diag([*(_FIELD_OF_VIEW_MM / grid_shape), 1.0])
    affine[:3, 3] = _ORIGIN_MM
    return ImageSpace(mask, affine)


def _build_gaussian_basis(knot_count: int, voxel_count: int) -> Array:
    """Build a (voxel_count, knot_count) basis along one axis, scaled so that white weights give unit variance."""
    distances = np.linspace(0, knot_count - 1, voxel_count)[:, None] - np.arange(knot_count)
    basis = np.exp(-0.5 * (distances / _BASIS_WIDTH) ** 2)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def simulate_maps(samples: pd.DataFrame, space: ImageSpace, seed: int = 0, effect: float = 1.0) -> Array:
    """Simulate one map for each row of `samples`.

    Parameters
    ----------
    samples : DataFrame, length n_samples
        With the columns of `build_paper_samples`.
    space : ImageSpace
    seed : int
    effect : float
        Scales the effect of the label. At 0, the maps are independent of the labels.

    Returns
    -------
    array of float32, shape (n_samples, n_voxels)
    """
    rng = np.random.default_rng(seed)

    def draw_field() -> Array:
        return rng.standard_normal(_LATTICE_SHAPE, np.float32)

    shared_fields: dict[tuple[object, ...], Array] = defaultdict(draw_field)
    x_basis, y_basis, z_basis = map(_build_gaussian_basis, _LATTICE_SHAPE, space.mask.shape)
    X = np.empty((len(samples), space.mask.sum()), np.float32)
    for row_index, sample in enumerate(samples.itertuples()):
        subject = (sample.study, sample.subject)
        groups = {
            "experiment": sample.experiment,
            "subject": subject,
            "cell": (sample.experiment, subject),
            "paradigm": "conflict" if sample.experiment in ("E", "F") else "stop",
        }
        signed_effect = effect if sample.label == "positive" else -effect
        weights = draw_field()
        for level, amplitude in _OFFSET_AMPLITUDES.items():
            weights += amplitude * shared_fields["offset", level, groups[level]]
        for level, amplitude in _EFFECT_AMPLITUDES.items():
            weights += signed_effect * amplitude * shared_fields["effect", level, groups[level]]
        X[row_index] = (y_basis @ np.tensordot(x_basis, weights, 1) @ z_basis.T)[space.mask]
    return X


@dataclass
class SimulatedLoader(Loader):
    name: str
    summary: str = ""
    grid_shape: tuple[int, int, int] = (26, 31, 26)
    voxel_count: int = 5_000
    effect: float = 1.0

    def load(self, source: str, options: LoadOptions) -> Dataset:
        samples = build_paper_samples()
        space = build_ellipsoid_space(self.grid_shape, self.voxel_count)
        X = simulate_maps(samples, space, effect=self.effect)
        effect_description = "an effect of the class" if self.effect else "no effect of the class"
        return Dataset(
            X,
            samples,
            self.name,
            paper.TASKS,
            simulated=True,
            space=space,
            description="Each sample is a simulated brain map: smooth noise, with offsets for its experiment and its "
            f"subject, and {effect_description}.",
            credit="Simulated by tlbench, in the layout of Table 2 of Zhou, Li, Cox and Lu (arXiv:1903.11020).",
            experiment_descriptions={
                name: f"Simulated, with the paper's sizes for {name}" for name in paper.EXPERIMENTS
            },
        )


LOADERS = (
    SimulatedLoader("simulated", "Simulated maps in the layout of the paper's experiments A–F, 5,000 voxels"),
    SimulatedLoader("simulated-full", "The same at the paper's 228,546 voxels", paper.GRID_SHAPE, paper.VOXEL_COUNT),
    SimulatedLoader("simulated-null", "The same as `simulated`, without any effect of the label", effect=0.0),
)
