"""The paper's benchmark at full size, the speedup of a second worker, and the driver's CPU time."""

import tlbench
from benchmarks.timing import run_cli, start_table, time_best_of, use_temporary_directory
from tlbench.reporting.formats import to_markdown
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard import refresh_leaderboards

ALL_METHODS = "sweep", "--dataset", "simulated-full", "--method", "paper"


def run_section():
    print_row = start_table(
        "10 methods × 13 tasks × 10 × 5 × 20 on simulated maps of 228,546 voxels", "", "seconds", ""
    )
    with use_temporary_directory():
        run_cli("sweep", "--method", "jda", "--task", "A->B", "--repeats", 1, "--mlflow-experiment", "warm-up")
        full_run = run_cli(*ALL_METHODS, "--task", "paper")
        print_row(
            "the whole benchmark, all cores",
            full_run.seconds,
            f"{full_run.seconds / 60:.1f} minutes, {full_run.total_peak_bytes / 1e9:.1f} GB",
        )
        print_row("the same command again, all reused", run_cli(*ALL_METHODS, "--task", "paper").seconds, "")
        print_row(
            "`compare` of the 130 sweeps, beyond imports",
            time_best_of(1, lambda: to_markdown(tlbench.comparisons()))[0],
            "",
        )
        print_row("`tlbench report` of them", run_cli("report").seconds, "")
        latest_link, *_ = refresh_leaderboards(ExperimentClient())
        leaderboard = ExperimentClient().search_runs("", [latest_link.experiment_id])
        leaderboard_accuracies = {run.data.params["method"]: run.data.metrics["accuracy"] for run in leaderboard}
        assert leaderboard_accuracies == {
            method: round(value, 4) for method, value in tlbench.compare()["average"].items()
        }

        one_task = *ALL_METHODS, "--task", "A&B->C", "--rerun", "--json"
        serial, parallel = (run_cli(*one_task, "--workers", workers) for workers in (1, 2))
        assert serial.accuracies == parallel.accuracies
        print_row("A&B→C alone, one worker", serial.seconds, "")
        print_row("A&B→C alone, two workers", parallel.seconds, f"{serial.seconds / parallel.seconds:.2f}×")
        driver_seconds = parallel.driver_cpu_seconds
        print_row(
            "the driver's processor time in that",
            driver_seconds,
            f"keeps about {serial.seconds / driver_seconds:.0f} workers busy",
        )
