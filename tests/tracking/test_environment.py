"""tlbench leaves the user's MLflow settings, active run and active model unchanged."""

import os
import subprocess
import sys

import pytest

LOGGING_SCRIPT = """
from tlbench.tracking.client import ExperimentClient
experiment_client = ExperimentClient()
run = experiment_client.create_run("tlbench's run", {})
experiment_client.log(run, metrics={"accuracy": 0.5})
experiment_client.set_status(run, "FINISHED")
"""


def run_python(script, **variables):
    """Run `script` without the variables from which MLflow infers a test or CI, and then disables telemetry itself."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "PYTEST", "CI"))}
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.slow
def test_user_settings_are_restored_and_telemetry_never_starts(working_directory):
    setup = """
import logging, os, sys
def exit_on_network_access(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        os._exit(3)
sys.addaudithook(exit_on_network_access)
def get_mlflow_variables():
    return {name: value for name, value in os.environ.items() if "MLFLOW" in name}
initial_variables = get_mlflow_variables()
"""
    assertions = """
import mlflow.telemetry
assert get_mlflow_variables() == initial_variables, get_mlflow_variables()
assert logging.getLogger("mlflow").level == logging.INFO
assert not mlflow.is_tracking_uri_set()
assert mlflow.telemetry.get_telemetry_client() is None
"""
    run_python(setup + LOGGING_SCRIPT + assertions, MLFLOW_HTTP_REQUEST_TIMEOUT="77")


@pytest.mark.slow
@pytest.mark.parametrize(
    "activation", ["mlflow.set_active_model(model_id=model_id)", "os.environ['MLFLOW_ACTIVE_MODEL_ID'] = model_id"]
)
def test_active_model_and_run_are_unchanged_and_capture_no_metric(working_directory, activation):
    setup = f"""
import os, mlflow
client = mlflow.MlflowClient()
model_id = client.create_logged_model("0").model_id
user_run_id = mlflow.start_run().info.run_id
{activation}
initial_variables = dict(os.environ)
"""
    assertions = """
assert dict(os.environ) == initial_variables
assert (mlflow.get_active_model_id(), mlflow.active_run().info.run_id) == (model_id, user_run_id)
assert client.get_run(run.info.run_id).data.metrics == {"accuracy": 0.5}
assert not client.get_run(user_run_id).data.metrics
mlflow.log_metric("loss", 1)
assert [metric.key for metric in client.get_logged_model(model_id).metrics] == ["loss"]
"""
    script = setup + LOGGING_SCRIPT + assertions
    run_python(script, MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_TRACKING_URI="sqlite:///mlflow.db")
