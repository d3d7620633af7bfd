"""Connection errors state their reason and never contain a password."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import pytest

from tests.helpers import find_free_port


@contextmanager
def serve_statuses(health_status, api_status):
    """Yield the port of a loopback server that responds with these statuses. None closes the connection."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = health_status if self.path == "/health" else api_status
            if status:
                self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("health_status", "api_status", "reason"),
    [
        (401, 401, "it answers 401 Unauthorized"),
        (200, 403, "it answers 403 Forbidden"),
        (404, 404, "it answers 404 Not Found"),
        (502, 502, "it answers 502 Bad Gateway"),
        (200, 503, "it answers 503 Service"),
        (200, None, "it does not answer"),
    ],
)
def test_server_failure_reports_reason(connection_error, health_status, api_status, reason):
    with serve_statuses(health_status, api_status) as port:
        message = connection_error(f"http://me:sesame@127.0.0.1:{port}")
    assert f"at http://127.0.0.1:{port}: {reason}" in message


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql+psycopg2://me:sesame@127.0.0.1:{port}/runs",
        "postgresql+psycopg2://me@127.0.0.1:{port}/runs?password=sesame",
    ],
)
def test_unreachable_database_reports_reason(connection_error, uri):
    reason = "refused" if find_spec("psycopg2") else "driver is not installed (No module named 'psycopg2')"
    assert reason in connection_error(uri.format(port=find_free_port()))


def test_unknown_scheme_is_quoted_without_password(connection_error):
    assert "postgres://" in connection_error(f"postgres://me:sesame@127.0.0.1:{find_free_port()}/runs")


def test_invalid_uri_option_is_quoted(connection_error):
    assert "'soon'" in connection_error("sqlite:///mlflow.db?timeout=soon")
