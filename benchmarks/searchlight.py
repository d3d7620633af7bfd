"""A whole-brain searchlight against nilearn's, and an atlas sweep against the sum of its searches."""

import warnings

import nibabel
import numpy as np
import psutil
from nilearn.decoding import SearchLight
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import SVC

import tlbench
from benchmarks.inputs import make_samples, plan_sweep
from benchmarks.timing import run_cli, start_table, time_call, use_temporary_directory
from tlbench.datasets.builtin import paper, simulated
from tlbench.execution.executor import compute_result

VOXEL_COUNT = 218_000
SAMPLED_CENTER_COUNT = 1500
REGION_COUNT = 400
TASK = "A->B"


def estimate_nilearn_seconds(data, estimator, centers):
    """Extrapolate nilearn's time to all voxels from its time for `centers`, less its fixed overhead."""
    design = plan_sweep(data, "rls", TASK, repeats=1).design
    space = data.space
    folds = [design.fold_generator.build_fold(design.y, i) for i in range(5)]
    folds = [(np.flatnonzero(fold.train), np.flatnonzero(fold.test)) for fold in folds]
    images = nibabel.Nifti1Image(np.stack([space.unmask_values(row) for row in data.X], axis=-1), space.affine)

    def time_centers(center_mask):
        mask_image, center_image = (
            nibabel.Nifti1Image(mask.astype(np.uint8), space.affine) for mask in (space.mask, center_mask)
        )
        searchlight = SearchLight(mask_image, center_image, 6, estimator, n_jobs=-1, cv=folds)
        return time_call(searchlight.fit, images, design.y)[0]

    few_centers = centers & (np.cumsum(centers).reshape(centers.shape) <= 20)
    time_centers(few_centers)  # Start nilearn's workers.
    overhead_seconds = time_centers(few_centers)
    seconds_per_center = (time_centers(centers) - overhead_seconds) / (centers.sum() - few_centers.sum())
    return overhead_seconds + seconds_per_center * space.mask.sum()


def run_section():
    warnings.filterwarnings("ignore", "Use a custom estimator")
    samples = make_samples(59, "AB", 1)
    space = simulated.build_ellipsoid_space(paper.GRID_SHAPE, VOXEL_COUNT)
    data = tlbench.Dataset(simulated.simulate_maps(samples, space, 1), samples, "brain", simulated=True, space=space)
    voxel_count = data.X.shape[1]
    title = f"Spheres of 6 mm, 5 folds, {len(data.X)} × {voxel_count:,} simulated maps, all cores"
    print_row = start_table(
        title, "", "seconds", "nilearn's seconds", "times faster", "memory, of twice the data plus 1 GB"
    )
    with use_temporary_directory():
        tlbench.save_dataset(data, "brain.npz")
        sampled_centers = space.unmask_values(np.random.default_rng(0).permutation(voxel_count) < SAMPLED_CENTER_COUNT)
        ridge_seconds = estimate_nilearn_seconds(data, RidgeClassifier(), sampled_centers)
        svc_seconds = estimate_nilearn_seconds(data, SVC(kernel="linear"), sampled_centers)
        tenth_mask = space.unmask_values(np.abs(np.arange(voxel_count) / voxel_count - 0.5) < 0.05)
        nibabel.Nifti1Image(tenth_mask.astype(np.uint8), space.affine).to_filename("tenth.nii.gz")
        command = "searchlight", "--dataset", "brain.npz", "--task", TASK
        run_cli("sweep", "--method", "svm", "--task", TASK, "--repeats", 1)  # Create MLflow's database.
        for name, options, nilearn_seconds in (
            ("`rls`", (), ridge_seconds),
            ("`rls`, 1,000 permutations", ("--permutations", 1000), ridge_seconds),
            (
                "`svm`, a tenth of the brain",
                ("--method", "svm", "--centers", "tenth.nii.gz"),
                svc_seconds * tenth_mask.sum() / voxel_count,
            ),
        ):
            measurement = run_cli(*command, *options)
            print_row(
                name,
                measurement.seconds,
                nilearn_seconds,
                nilearn_seconds / measurement.seconds,
                measurement.total_peak_bytes / (2 * data.X.nbytes + 1e9),
            )

        atlas = space.unmask_values(1 + np.arange(voxel_count) * REGION_COUNT // voxel_count)
        nibabel.Nifti1Image(atlas.astype(np.int16), space.affine).to_filename("atlas.nii.gz")
        options = "--dataset", "brain.npz", "--method", "disvm", "--task", TASK, "--repeats", 1
        atlas_seconds = run_cli("sweep", *options, "--atlas", "atlas.nii.gz").seconds
        sampled_sweeps = [
            plan_sweep(data.within(atlas == label), "disvm", TASK, repeats=1) for label in range(5, REGION_COUNT, 20)
        ]
        compute_result(sampled_sweeps[0])  # Load the compiled solver.
        region_seconds = np.mean([time_call(compute_result, sweep)[0] for sweep in sampled_sweeps])
        search_seconds = region_seconds * REGION_COUNT / psutil.cpu_count()
        ratio = atlas_seconds / search_seconds
        timing = f"{atlas_seconds:.1f} s, {ratio:.2f} times its searches"
        print(f"\n{REGION_COUNT} regions with `disvm`, one repeat: {timing}.")
