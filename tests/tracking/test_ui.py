"""Navigation through MLflow's UI in a laptop-sized browser, while the results change."""

import subprocess
from dataclasses import replace

import psutil
import pytest

import tlbench
from tests.helpers import TLBENCH, find_free_port, make_data, run_mlflow_server, start_process
from tlbench.tracking.client import ExperimentClient

pytestmark = pytest.mark.slow

DATA = replace(make_data(effect=0.15), name="![x](http://127.0.0.1:9/x) <i>toy</i>")


def read_ranking(page, row_count):
    """Wait until the table has `row_count` rows, and return method → accuracy."""
    page.get_by_text(f"{row_count} matching run").wait_for(timeout=60_000)
    scores = {}
    for index in range(row_count):
        row = f'.ag-row[row-index="{index}"]'
        method = page.inner_text(f"{row} a[href*=runs]")
        scores[method] = float(page.inner_text(f'{row} [col-id="metrics.`accuracy`"]'))
    return scores


def assert_ranking_is_current(page, row_count):
    scores = read_ranking(page, row_count)
    assert scores == tlbench.compare()["average"].round(4).to_dict()
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


def follow_link(page, text):
    """Open a link in the same tab. A click on a description's link would open a new one."""
    page.goto(page.url.partition("#")[0] + page.get_by_role("link", name=text, exact=True).first.get_attribute("href"))


def select_rows(page, indices):
    for index in indices:
        page.locator(f'.ag-row[row-index="{index}"] input[type=checkbox]').first.check()


def open_folds_of_method(page, result):
    page.click(f'.ag-row >> text="{result.method}"')
    follow_link(page, result.task)
    page.get_by_text(f"Accuracy {100 * result.accuracy:.1f}%").wait_for()
    page.get_by_text("Model registry").wait_for()  # The sidebar for language models lacks this entry.
    follow_link(page, "figure of the search")
    page.wait_for_function("[...document.images].some(image => image.naturalWidth == 600)")
    page.get_by_text("folds.csv", exact=True).click()
    page.get_by_text("n_test").first.wait_for()


def test_tlbench_ui_stays_current_and_listens_on_loopback_only(sweep, browser):
    results = sweep(DATA, ["disvm", "svm"], ["A->B", "B->A"])

    def run_scenario(page):
        assert_ranking_is_current(page, 2)
        assert not page.get_by_placeholder("Ask a question").count()  # the Assistant's panel
        header = page.get_by_text("on B from A")
        assert header.bounding_box()["x"] < 1200
        assert header.evaluate("text => text.scrollWidth <= text.clientWidth")

        added_results = sweep(DATA, "centered-svm", ["A->B", "B->A"])
        page.reload()
        assert_ranking_is_current(page, 3)
        for result in added_results:
            ExperimentClient().mlflow_client.delete_run(result.run_id)
        page.reload()
        assert_ranking_is_current(page, 2)

        select_rows(page, (0, 1))
        page.get_by_test_id("runs-compare-button").click()
        for axis in ("method", "accuracy", "disvm"):
            page.locator(f'.js-plotly-plot text:text-is("{axis}")').wait_for()
        page.go_back()
        assert_ranking_is_current(page, 2)
        open_folds_of_method(page, results[0])

        page.goto(link)
        read_ranking(page, 2)
        select_rows(page, [0])
        page.get_by_test_id("runs-delete-button").click()
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        page.get_by_text("1 matching run").wait_for()
        page.reload()
        assert_ranking_is_current(page, 1)

        page.goto(link.partition("#")[0] + "#/experiments")
        page.get_by_role("link", name="tlbench", exact=True).click()
        page.get_by_text("4 matching runs").wait_for()

    with start_process([*TLBENCH, "ui", "--no-browser", "--port", find_free_port()], stdout=subprocess.PIPE) as ui:
        link = next(line.strip() for line in ui.stdout if line.startswith("  http://"))
        _, requests = browser(link, run_scenario)
        processes = ui.children(recursive=True)
        connections = [connection for process in processes for connection in process.net_connections()]
        listening_hosts = {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}
        ui.terminate()
        assert ui.wait(20) == 0
    assert not psutil.wait_procs(processes, timeout=5)[1]
    assert listening_hosts == {"127.0.0.1"}
    assert all(request.startswith((link.partition("#")[0], "data:", "blob:")) for request in requests)


def test_plain_mlflow_ui_shows_leaderboards_and_serves_as_remote(sweep, cli, working_directory, browser, monkeypatch):
    sweep(DATA, "svm", "A->B")

    def run_scenario(page):
        page.get_by_role("link", name="tlbench", exact=True).click(timeout=60_000)
        follow_link(page, tlbench.comparisons()[0].title)
        assert_ranking_is_current(page, 1)
        page.get_by_role("button", name="Override saved view").click()

        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        active_result, deleted_result = sweep(DATA, ["disvm", "centered-svm"], "A->B")
        page.reload()
        assert_ranking_is_current(page, 3)
        ExperimentClient().mlflow_client.delete_run(deleted_result.run_id)
        cli("compare")
        page.reload()
        assert_ranking_is_current(page, 2)
        cli("ui", "--no-browser")  # It draws the figures.
        open_folds_of_method(page, active_result)

    port = find_free_port()
    address = f"http://127.0.0.1:{port}"
    with run_mlflow_server(working_directory, port, "ui"):
        browser(f"{address}/#/experiments", run_scenario)
