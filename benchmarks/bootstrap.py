"""The bootstrap's false discovery rate and power, on simulated smooth noise with subject effects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from tlbench import Dataset
from tlbench.config import EvaluationSettings
from tlbench.datasets.space import ImageSpace
from tlbench.evaluation.planning import MethodRequest, build_tuners
from tlbench.model_selection.task_design import TaskDesign
from tlbench.models.bootstrap import ZMap, compute_bootstrap_maps, compute_bootstrap_ratios
from tlbench.models.training import FinalFit
from tlbench.plugins.registry import Registry
from tlbench.utils.arrays import Array

METHODS = ("svm", "disvm", "centered-svm", "adaptive-rls")
FDR = 0.05
RESAMPLE_COUNT = 100
GRID_SHAPE = (16, 16, 8)
AFFINE = np.array([[-3.0, 0, 0, 22.5], [0, 3, 0, -22.5], [0, 0, 3, -10.5], [0, 0, 0, 1]])  # x runs right to left.
REGION = np.zeros(GRID_SHAPE, bool)
REGION[2:6, 6:10, 2:6] = True


def simulate_dataset(subject_count: int, effect: float, seed: int, design: str = "paired") -> Dataset:
    """Simulate two classes in two experiments, which differ by `effect` in REGION.

    A map is the sum of subject, cell and row noise, each of variance 1 and smoothed to a width of 2.4 voxels.
    REGION has independent noise, so the true weights elsewhere are zero. `design` selects a variant:

    - "shared noise": REGION shares its noise with its neighbours, whose true weights are non-zero and cancel it.
    - "patients": a third of the subjects have one class, and the rest the other.
    - "very smooth": the noise is four times as wide, which leaves few independent features.
    """
    rng = np.random.default_rng(seed)
    subject, experiment, label = np.indices((subject_count, 2, 2)).reshape(3, -1)
    label = (subject % 3 == 0).astype(int) if design == "patients" else label

    def draw_noise(groups: Array) -> Array:
        white_noise = rng.normal(size=(2, groups.max() + 1, *GRID_SHAPE))
        outside, inside = gaussian_filter(white_noise, 4 if design == "very smooth" else 1, mode="wrap", axes=(2, 3, 4))
        maps = outside if design == "shared noise" else np.where(REGION, inside, outside)
        return (maps / maps.std()).reshape(len(maps), -1)[groups]

    X = draw_noise(subject) + draw_noise(2 * subject + experiment) + draw_noise(np.arange(len(label)))
    X += effect * np.outer(label - 0.5, REGION.ravel())
    name_columns = {"experiment": np.array(["A", "B"])[experiment], "label": np.array(["control", "pain"])[label]}
    samples = pd.DataFrame({"subject": subject.astype(str), **name_columns})
    return Dataset(X, samples, "smooth noise", space=ImageSpace(np.ones(GRID_SHAPE, bool), AFFINE), simulated=True)


def fit_final_model(data: Dataset, method: str, seed: int) -> FinalFit:
    settings = EvaluationSettings(inner_splits=3, seed=seed)
    (tuner,) = build_tuners([MethodRequest(Registry().build_pipeline(method))], {}, settings)
    return FinalFit(TaskDesign(data, data.task("A->B"), settings), tuner, for_bootstrap=True)


def compute_ordinary_bootstrap(final_fit: FinalFit, seed: int) -> dict[str, ZMap]:
    """Compute the ordinary bootstrap with the same t distribution, for methods that ignore subjects."""
    rows = np.arange(len(final_fit.y)).reshape(-1, 4)
    subject_indices = np.random.default_rng(seed).integers(len(rows), size=(RESAMPLE_COUNT, len(rows)))
    ratios = compute_bootstrap_ratios(final_fit, rows[subject_indices].reshape(RESAMPLE_COUNT, -1))
    return {kind: ZMap.from_t_statistics(ratio, len(rows) - 1) for kind, ratio in ratios.items()}


def estimate_rates(
    method: str, subject_count: int, effect: float, dataset_count: int, design: str = "paired"
) -> dict[str, float]:
    """Return, in percent, the FDR, the fraction of REGION detected, and the fraction of the rest with p < .05."""
    records = []
    region = REGION.ravel() & (effect > 0)
    for seed in range(dataset_count):
        final_fit = fit_final_model(simulate_dataset(subject_count, effect, seed, design), method, seed)
        is_with_replacement = design == "with replacement"
        maps = (
            compute_ordinary_bootstrap(final_fit, seed)
            if is_with_replacement
            else compute_bootstrap_maps(final_fit, RESAMPLE_COUNT, FDR).maps
        )
        record = {}
        for kind, z_map in maps.items():
            is_significant = z_map.q[0] <= FDR
            record[f"{kind} FDR"] = (is_significant & ~region).sum() / max(is_significant.sum(), 1)
            record[f"{kind} found"] = (is_significant & region).sum() / REGION.sum()
            record[f"{kind} p<.05"] = (z_map.p[0, ~region] < 0.05).mean()
        records.append(record)
    return (100 * pd.DataFrame(records).mean()).to_dict()


def run_section(methods: Sequence[str] = METHODS, dataset_count: int = 30) -> None:
    print(f"\nSimulated: the bootstrap at an FDR of {FDR:.0%}, in percent, over {dataset_count} datasets for each line")
    cases = [(method, subject_count, "paired") for method in methods for subject_count in (12, 20, 60)]
    if "svm" in methods:
        cases += [("svm", 60, "patients"), ("svm", 60, "shared noise"), ("svm", 20, "with replacement")]
        cases += [("svm", 12, "very smooth")]
    rates_by_case = {
        (method, design, subject_count, effect): estimate_rates(method, subject_count, effect, dataset_count, design)
        for method, subject_count, design in cases
        for effect in (0.0, 1.5)
    }
    table = pd.DataFrame.from_dict(rates_by_case, orient="index").rename_axis(
        ["method", "design", "subjects", "effect"]
    )
    print(table.round(1).to_string())
