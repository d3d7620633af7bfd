"""`tlbench ui`."""

import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from tlbench.config import DEFAULT_MLFLOW_EXPERIMENT, MlflowExperiment
from tlbench.utils.options import OptionSet

_FIGURE_POLL_INTERVAL = 3  # seconds


@dataclass(frozen=True)
class UiOptions(OptionSet):
    """The shared options of `ui`."""

    mlflow_experiment: MlflowExperiment = DEFAULT_MLFLOW_EXPERIMENT


def open_ui(
    config: UiOptions,
    port: Annotated[
        int | None,
        Option(min=0, max=65535, metavar="N", show_default="5000 if free", help="Port on 127.0.0.1."),
    ] = None,
    browser: Annotated[bool, Option(help="Open the leaderboard in a browser.")] = True,
) -> None:
    """Open a leaderboard in MLflow's UI."""
    import webbrowser

    from tlbench.exceptions import StorageError
    from tlbench.tracking.client import ExperimentClient
    from tlbench.tracking.leaderboard import ExperimentLink, refresh_leaderboards
    from tlbench.tracking.run_writer import write_pending_figures
    from tlbench.tracking.server import serve
    from tlbench.tracking.ui_format import format_runs_url, format_view_url

    client = ExperimentClient(config.mlflow_experiment, create=False)
    try:
        links = refresh_leaderboards(client)
    except StorageError as error:
        print(f"The leaderboard cannot be updated, so the plain runs are shown. {error}", file=sys.stderr)
        links = [ExperimentLink("every sweep", client.id)]
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        address = client.location.public_uri.rstrip("/")
        server = None
        if not client.location.is_server:
            print("Starting MLflow. Ctrl-C stops it.", file=sys.stderr)
            address, server = stack.enter_context(serve(client.location, client.name, port))

        def get_url(link: ExperimentLink) -> str:
            # tlbench's server applies the saved view by default, and without the banner of a shared one.
            return f"{address}/{format_runs_url(link.experiment_id) if server else format_view_url(link.experiment_id)}"

        for link in links:
            print(f"{link.title}:\n  {get_url(link)}", flush=True)
        if browser:
            webbrowser.open(get_url(links[0]))
        write_pending_figures(client)
        while server and server.poll() is None:
            time.sleep(_FIGURE_POLL_INTERVAL)
            with suppress(StorageError):  # The database may be locked by a sweep.
                write_pending_figures(client)
        if server and server.returncode:
            raise StorageError("The MLflow server has stopped.")
