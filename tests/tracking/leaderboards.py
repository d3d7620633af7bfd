"""A reader of the leaderboards in the current MLflow store."""

from tlbench.tracking.client import ExperimentClient


def read_leaderboards():
    """Return the stored leaderboards as name → row name → run."""
    client = ExperimentClient()
    rows_by_name = {}
    for experiment in client.search_experiments(""):
        runs = client.search_runs("tags.`tlbench.kind` = 'leaderboard'", [experiment.experiment_id])
        if runs:
            rows_by_name[experiment.name] = {run.info.run_name: run for run in runs}
    return rows_by_name
