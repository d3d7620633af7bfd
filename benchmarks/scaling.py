"""Time and memory of `tlbench sweep --method disvm` by row, voxel and worker count."""

from dataclasses import replace

import tlbench
from benchmarks.inputs import simulate_whole_brain
from benchmarks.timing import run_cli, start_table, use_temporary_directory

# Subject count → (voxel count, worker count) pairs.
CASES = {
    20: ((2_000, 2), (20_000, 2), (228_546, 1), (228_546, 2)),
    50: ((228_546, 2),),
    100: ((228_546, 1), (228_546, 2)),
    200: ((228_546, 2),),
}


def run_section():
    headers = "rows", "voxels", "workers", "seconds", "peak of all processes (GB)", "÷ (twice the data + 1 GB)"
    print_row = start_table("DI-SVM, 10 × 5 × 20, on simulated maps in an .npz", *headers)
    with use_temporary_directory():
        run_cli("sweep", "--method", "svm", "--task", "A->B", "--repeats", 1)
        for subject_count, cases in CASES.items():
            data, task = simulate_whole_brain(subject_count)
            for voxel_count, worker_count in cases:
                subset = replace(data, X=data.X[:, :voxel_count], space=None)
                tlbench.save_dataset(subset, "maps.npz", overwrite=True)
                measurement = run_cli(
                    "sweep",
                    "--dataset=maps.npz",
                    "--method=disvm",
                    "--task",
                    task,
                    "--rerun",
                    "--workers",
                    worker_count,
                )
                memory_ratio = measurement.total_peak_bytes / (2 * subset.X.nbytes + 1e9)
                print_row(
                    f"{len(subset.X):,}",
                    f"{voxel_count:,}",
                    worker_count,
                    measurement.seconds,
                    measurement.total_peak_bytes / 1e9,
                    memory_ratio,
                )
