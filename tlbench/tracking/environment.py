"""Temporary MLflow settings for tlbench's calls. MLflow reads them only from environment variables."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context

_DEFAULT_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # With its defaults, MLflow retries an unreachable server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
_ENVIRONMENT_LOCK = threading.RLock()  # All threads see the same environment.


@contextmanager
def apply_mlflow_settings() -> Iterator[None]:
    """Disable telemetry and log output and limit retries, except where the user has set the variable."""
    with _ENVIRONMENT_LOCK, ExitStack() as cleanup:
        for name in _DEFAULT_VARIABLES.keys() - os.environ.keys():
            os.environ[name] = _DEFAULT_VARIABLES[name]
            cleanup.callback(os.environ.pop, name, None)
        # The errors that MLflow logs are also raised, and reported then. Its logger has no level until it is imported.
        logger = logging.getLogger("mlflow")
        if logger.level and "MLFLOW_LOGGING_LEVEL" not in os.environ:
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def call_without_active_model(function: Callable[[], object]) -> None:
    """Call `function` so that the user's active model does not capture the metrics that it logs.

    The active model is thread-local, and a new thread initialises it from the environment.
    """
    with _ENVIRONMENT_LOCK, ExitStack() as cleanup, ThreadPoolExecutor(1) as executor:
        for name in list(os.environ):
            if name.endswith("MLFLOW_ACTIVE_MODEL_ID"):
                cleanup.callback(os.environ.update, {name: os.environ.pop(name)})
        executor.submit(copy_context().run, function).result()
