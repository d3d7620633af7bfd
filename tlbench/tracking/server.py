"""A minimal MLflow UI server on the loopback interface."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from tlbench.exceptions import InputError, StorageError
from tlbench.tracking.location import TrackingLocation

HOST = "127.0.0.1"
EXPERIMENT_VARIABLE = "TLBENCH_UI_EXPERIMENT"
# Disable telemetry, a sandbox that calls Docker, background jobs, the AI gateway and a download from GitHub.
_DISABLED_FEATURES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ASSISTANT_SANDBOX": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
_DEFAULT_PORT = 5000
_STARTUP_TIMEOUT = 120  # seconds
_SHUTDOWN_TIMEOUT = 3  # seconds


@contextmanager
def serve(
    location: TrackingLocation, experiment: str, port: int | None
) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """Start a server, yield its URL and its process once it accepts connections, and stop it on exit."""
    port = _find_free_port(port)
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    command += ["--app-name", "tlbench", "--no-serve-artifacts", "--default-artifact-root", location.directory.as_uri()]
    # The URI may hold a password, so it is not passed on the command line, which other users can read.
    environment = {
        **os.environ,
        **_DISABLED_FEATURES,
        "MLFLOW_BACKEND_STORE_URI": location.uri,
        "MLFLOW_TRACKING_URI": location.uri,
        EXPERIMENT_VARIABLE: experiment,
    }
    with tempfile.TemporaryFile() as log_file:
        server = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)
        try:
            deadline = time.monotonic() + _STARTUP_TIMEOUT
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log_file.seek(0)
                    output = location.redact_password(log_file.read().decode(errors="replace"))
                    raise StorageError(f"The MLflow server did not start:\n{output[-1500:]}")
                time.sleep(0.1)
            yield f"http://{HOST}:{port}", server
        finally:
            _terminate_process_tree(server)


def _find_free_port(requested_port: int | None) -> int:
    candidates = [_DEFAULT_PORT, 0] if requested_port is None else [requested_port]
    for port in candidates:
        with suppress(OSError), socket.create_server((HOST, port)) as listener:
            return listener.getsockname()[1]
    raise InputError(f"Port {requested_port} is not available. Choose another with --port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0


def _terminate_process_tree(server: "subprocess.Popen[bytes]") -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(server.pid)
        processes = [*root.children(recursive=True), root]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        _, survivors = psutil.wait_procs(processes, timeout=_SHUTDOWN_TIMEOUT)
        for process in survivors:
            process.kill()
    server.wait()
