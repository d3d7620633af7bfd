"""A single connection attempt to a tracking server or database, and the reasons for which connections fail.

Without this check, MLflow would retry for minutes.
"""

import os
from collections.abc import Iterator
from http import HTTPStatus
from http.client import responses

import requests
import sqlalchemy

_CONNECT_TIMEOUT = 4  # seconds
_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_DRIVERS_WITH_TIMEOUT = ("psycopg", "psycopg2", "mysqldb", "pymysql")
# MLflow's error codes for the responses by which a proxy, or a server that is not MLflow, rejects a request.
_STATUS_BY_ERROR_CODE = {
    "UNAUTHENTICATED": HTTPStatus.UNAUTHORIZED,
    "PERMISSION_DENIED": HTTPStatus.FORBIDDEN,
    "ENDPOINT_NOT_FOUND": HTTPStatus.NOT_FOUND,
    "RESOURCE_EXHAUSTED": HTTPStatus.TOO_MANY_REQUESTS,
    "TEMPORARILY_UNAVAILABLE": HTTPStatus.SERVICE_UNAVAILABLE,
    "DEADLINE_EXCEEDED": HTTPStatus.GATEWAY_TIMEOUT,
}


class BackendUnavailableError(Exception):
    """The tracking backend cannot be used. The message completes the sentence "Cannot use MLflow at <URI>: "."""


def check_connection(uri: str) -> None:
    """Connect to `uri` once, and raise if that fails."""
    if uri.startswith(("http://", "https://")):
        _check_server(uri)
    elif uri.startswith(_DATABASE_SCHEMES):
        _check_database(uri)


def _check_server(uri: str) -> None:
    is_insecure = os.environ.get("MLFLOW_TRACKING_INSECURE_TLS", "").lower() in ("true", "1")
    response = requests.get(
        f"{uri.rstrip('/')}/health",
        timeout=_CONNECT_TIMEOUT,
        verify=os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH", not is_insecure),
        cert=os.environ.get("MLFLOW_TRACKING_CLIENT_CERT_PATH"),
    )
    # A 4xx status is inconclusive: this request lacks MLflow's credentials, and a proxy may expose only the API.
    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise BackendUnavailableError(_describe_status(response.status_code))


def _check_database(uri: str) -> None:
    try:
        url = sqlalchemy.make_url(uri)
        if url.get_driver_name() in _DRIVERS_WITH_TIMEOUT:
            url = url.set(query={"connect_timeout": str(_CONNECT_TIMEOUT), **url.query})
        sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect().close()
    except ImportError as error:
        raise BackendUnavailableError(f"its database driver is not installed ({error})") from error
    except (ValueError, TypeError) as error:
        raise BackendUnavailableError(f"the URI is not valid ({error})") from error


def describe_failure(error: Exception) -> str:
    """Return the reason for `error` in one line, from the types and error codes in its exception chain."""
    for cause in _iterate_chain(error):
        if isinstance(cause, requests.exceptions.SSLError):
            return f"the TLS connection failed: {cause}"
        if isinstance(cause, requests.ConnectionError | requests.Timeout | requests.exceptions.ChunkedEncodingError):
            return "it does not answer"
    # An error that MLflow's own server explains has a `json` body, whose message says more than the status.
    status = _STATUS_BY_ERROR_CODE.get(getattr(error, "error_code", ""))
    if status and not hasattr(error, "json"):
        return _describe_status(status)
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0]


def _iterate_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and the exceptions that led to it. MLflow wraps those of `requests` in its own."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _describe_status(status: int) -> str:
    return f"it answers {status:d} {responses.get(status, '')}".strip()
