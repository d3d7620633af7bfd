"""Time to load whole-brain images against nilearn's NiftiMasker, and a wide table against pandas."""

import tracemalloc

import nibabel
import numpy as np
import pandas as pd
from nilearn.maskers import NiftiMasker

import tlbench
from benchmarks.inputs import simulate_whole_brain
from benchmarks.timing import measure_cpu_seconds, start_table, time_best_of, use_temporary_directory


def run_section():
    time_image_loading()
    time_table_loading()


def time_table_loading():
    headers = "numbers", "file (MB)", "tlbench (s)", "pandas.read_csv (s)", "tlbench ÷ pandas"
    print_row = start_table("Loading a CSV file of 10,000 rows × 5,000 features: processor time, best of 2", *headers)
    rng = np.random.default_rng(0)
    for digits in (4, 15):
        with use_temporary_directory() as directory:
            # Rows are drawn from a pool, as formatting 50 million numbers takes longer than reading them.
            pool = [",".join(f"{value:.{digits}f}" for value in rng.normal(size=5000)) for _ in range(200)]
            with (directory / "wide.csv").open("w") as file:
                print("subject,label", *(f"v{j}" for j in range(5000)), sep=",", file=file)
                for index, pool_index in enumerate(rng.integers(len(pool), size=10_000)):
                    print(f"s{index // 20}", "ab"[index % 2], pool[pool_index], sep=",", file=file)
            readers = tlbench.load_dataset, pd.read_csv
            seconds, baseline_seconds = np.min(
                [[measure_cpu_seconds(read, "wide.csv") for read in readers] for _ in range(2)], axis=0
            )
            print_row(
                f"{digits} decimals",
                (directory / "wide.csv").stat().st_size / 1e6,
                seconds,
                baseline_seconds,
                seconds / baseline_seconds,
            )


def time_image_loading():
    headers = "images", "files", "tlbench (s)", "NiftiMasker (s)", "ratio", "peak memory ÷ matrix"
    print_row = start_table("Loading simulated 91 × 109 × 91 maps under a mask of 228,546 voxels, best of 2", *headers)
    for subject_count, suffix in ((2, ".nii.gz"), (20, ".nii.gz"), (20, ".nii")):
        data, _ = simulate_whole_brain(subject_count)
        with use_temporary_directory():
            paths = [f"{index}{suffix}" for index in range(len(data.X))]
            for path, values in zip([*paths, "mask.nii.gz"], [*data.X, np.ones_like(data.X[0])]):
                nibabel.Nifti1Image(data.space.unmask_values(values), data.space.affine).to_filename(path)
            data.samples.assign(path=paths).to_csv("samples.csv", index=False)
            seconds, loaded = time_best_of(2, tlbench.load_dataset, "samples.csv", mask="mask.nii.gz")
            baseline_seconds, X = time_best_of(2, NiftiMasker("mask.nii.gz", standardize=None).fit_transform, paths)
            assert np.array_equal(loaded.X, X)
            tracemalloc.start()
            tlbench.load_dataset("samples.csv", mask="mask.nii.gz")
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        print_row(
            len(paths),
            suffix,
            seconds,
            baseline_seconds,
            f"{baseline_seconds / seconds:.1f}×",
            peak_bytes / loaded.X.nbytes,
        )
