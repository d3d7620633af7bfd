"""Family-wise error rate and power of regions and searchlights, on smooth noise."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.ndimage import gaussian_filter

from benchmarks.inputs import make_samples, plan_sweep
from benchmarks.timing import start_table
from tlbench import Dataset
from tlbench.datasets.regions import Regions, Spheres
from tlbench.datasets.space import ImageSpace
from tlbench.evaluation.scan_spec import ScanSpec
from tlbench.execution.executor import compute_result

GRID_SHAPE = (10, 7, 5)
# 3 mm voxels, stored from right to left, as many scanners do.
SPACE = ImageSpace(
    np.ones(GRID_SHAPE, bool), np.array([[-3.0, 0, 0, 13.5], [0, 3, 0, -9], [0, 0, 3, -6], [0, 0, 0, 1]])
)
COORDINATES_MM = np.argwhere(SPACE.mask) @ SPACE.affine[:3, :3].T + SPACE.affine[:3, 3]
EFFECT_MASK = np.linalg.norm(COORDINATES_MM - (-10.5, 0, 0), axis=1) <= 4.5  # Left hemisphere.
SLAB_REGIONS = Regions([str(x) for x in range(GRID_SHAPE[0])], np.split(np.arange(SPACE.mask.size), GRID_SHAPE[0]))
DESIGNS = {
    "within subjects": make_samples(24, "AB", 1),
    "patients and controls": pd.DataFrame(
        {"experiment": np.repeat([*"AB"], 30), "subject": range(60), "label": [0, 1] * 30}
    ),
}


def simulate_dataset(samples, seed, effect=0.0):
    """Simulate smooth noise of unit variance for each row, subject and experiment, and `effect` in EFFECT_MASK."""
    rng = np.random.default_rng(seed)

    def draw_smooth_noise(count):
        maps = gaussian_filter(rng.normal(size=(count, *GRID_SHAPE)), (0, 1, 1, 1), mode="wrap").reshape(count, -1)
        return maps / maps.std()

    X = draw_smooth_noise(len(samples)) + effect * np.outer(pd.factorize(samples["label"])[0], EFFECT_MASK)
    for column in ("subject", "experiment"):
        codes, names = pd.factorize(samples[column])
        X += draw_smooth_noise(len(names))[codes]
    return Dataset(X, samples, "smooth noise", simulated=True, space=SPACE)


def score_regions(data, method, regions, overrides, **settings):
    scan = ScanSpec.from_sweep(plan_sweep(data, method, "A->B", overrides, **{"repeats": 1, **settings}), regions)
    return compute_result(scan).tables["scores"]


def find_significant_voxels(design, method, kind, seed, effect=0.0):
    """Return the mask of the significant regions' voxels, or of the significant spheres' centres."""
    regions = SLAB_REGIONS if kind == "regions" else Spheres(SPACE, 4.5, np.arange(SPACE.mask.size))
    overrides, permutation_count = ({"alpha": 1.0}, 99) if method.endswith("rls") else ({"C": 1.0}, 19)
    scores = score_regions(
        simulate_dataset(DESIGNS[design], seed, effect),
        method,
        regions,
        overrides,
        permutations=permutation_count,
        seed=seed,
    )
    return regions.map_scores_to_features(scores["p_value"].to_numpy(), SPACE.mask.size, 1.0) <= 0.05


def run_section(dataset_count=100):
    headers = "with any p ≤ 0.05 on noise", "that find a planted region", "and anything in the other hemisphere"
    print_row = start_table(f"Percent of {dataset_count} simulated datasets", "design", "method", "over", *headers)
    for design in DESIGNS:
        for method, kind in (("rls", "spheres"), ("center+rls", "spheres"), ("rls", "regions"), ("svm", "regions")):
            null_masks, effect_masks = (
                np.array(
                    Parallel(-1)(delayed(find_significant_voxels)(design, method, kind, seed, effect) for seed in seeds)
                )
                for seeds, effect in ((range(dataset_count), 0.0), (range(dataset_count // 10), 3.0))
            )
            detections = null_masks, effect_masks[:, EFFECT_MASK], effect_masks[:, COORDINATES_MM[:, 0] > 0]
            print_row(design, f"`{method}`", kind, *(f"{100 * masks.any(axis=1).mean():.1f}" for masks in detections))
