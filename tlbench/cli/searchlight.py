"""`tlbench searchlight`."""

from tlbench.cli.printing import print_written_files, run_workflow
from tlbench.utils.number_formatting import format_percent
from tlbench.workflows.configs import SearchlightConfig

_MAX_PRINTED_CLUSTERS = 10


def run_searchlight_command(config: SearchlightConfig) -> None:
    """Map a method's accuracy in a sphere around every voxel.

    Parameters are fixed, not searched. rls and center+rls are far faster than the rest.
    """
    import numpy as np

    from tlbench.reporting.terminal import print_table
    from tlbench.workflows.searchlight import run_searchlight

    result = run_workflow(run_searchlight, config)
    scores = result.accuracy[~np.isnan(result.accuracy)]
    clusters = result.clusters
    print(result.title)
    print(
        f"Accuracy in {len(scores):,} spheres: {format_percent(np.median(scores))}% in the median, and at most "
        f"{format_percent(scores.max())}%. Chance is {format_percent(result.chance)}%."
    )
    if clusters is None:
        print("Among so many spheres, some are far above chance by luck. --permutations 1000 says which are not.")
    elif result.threshold is None:
        print("With fewer than 19 permutations, no p-value can reach 0.05.")
    elif result.threshold >= 1:
        print("Nothing can be significant: under more than 5% of the shuffles, some sphere reached 100% too.")
    else:
        print(f"Family-wise p ≤ 0.05 takes more than {format_percent(result.threshold)}%. Clusters: {len(clusters)}.")
        if len(clusters):
            cells = clusters.head(_MAX_PRINTED_CLUSTERS).round(3).astype(str)
            print_table(list(cells.columns), cells.to_numpy().tolist(), right_aligned_columns=range(cells.shape[1]))
    print(*result.notes, sep="\n")
    print_written_files(result.files)
