"""The MLflow server application that `tlbench ui` runs, through the entry point `mlflow.app`.

A middleware refreshes the leaderboards whenever the page is loaded, and after each deletion or restoration.
"""

import os
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files

import jinja2
from mlflow.server.fastapi_app import app
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from tlbench.exceptions import TlbenchError
from tlbench.tracking.client import ExperimentClient
from tlbench.tracking.leaderboard import refresh_all_experiments
from tlbench.tracking.server import EXPERIMENT_VARIABLE
from tlbench.tracking.ui_format import VIEW_FILTER, VIEW_TAG

# The UI keeps its preferences in the browser's local storage, separately for each port. It applies a view from a link
# only until the page is left or reloaded, so each view is also saved as the user's, once for each change of columns.
_PREFERENCES_SCRIPT = jinja2.Template("""<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
for (const [id, view] of Object.entries({{ views | tojson }})) {
  if (localStorage[`tlbench.view.${id}`] !== view) {
    localStorage[`tlbench.view.${id}`] = view;
    localStorage[`MLflowLocalStorage-1.1-ExperimentPage-["${id}"]-ReactComponentState`] = view;
  }
}
</script>""")


def _refresh_views() -> dict[str, str]:
    """Refresh all leaderboards, and return the saved views by experiment id."""
    try:
        client = ExperimentClient(os.environ.get(EXPERIMENT_VARIABLE), create=False)
        refresh_all_experiments(client)
        experiments = client.search_experiments(VIEW_FILTER)
    except TlbenchError:
        return {}
    return {experiment.experiment_id: experiment.tags[VIEW_TAG] for experiment in experiments}


@app.middleware("http")
async def _handle_request(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await call_next(request)
    if response.status_code >= HTTPStatus.BAD_REQUEST:
        return response
    if request.url.path == "/":
        views = await run_in_threadpool(_refresh_views)
        html = files("mlflow.server").joinpath("js/build/index.html").read_text(encoding="utf-8")
        html = html.replace("<head>", "<head>" + _PREFERENCES_SCRIPT.render(views=views))
        return HTMLResponse(html, headers={"Cache-Control": "no-store"})
    if request.url.path.endswith(("/delete", "/restore")):
        await run_in_threadpool(_refresh_views)
    return response
