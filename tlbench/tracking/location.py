"""The location of results: $MLFLOW_TRACKING_URI, or else MLflow's default of ./mlflow.db and ./mlruns."""

import os
import re
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

_SQLITE_PREFIX = "sqlite:///"
_PASSWORD_OPTION = re.compile("(?:password|passwd|pwd)=([^&;]*)", re.IGNORECASE)


class TrackingLocation(NamedTuple):
    """A tracking URI with the local paths that belong to it."""

    uri: str
    database: Path | None
    """The SQLite file, if the backend is one."""
    directory: Path
    """Holds the checkpoints of unfinished sweeps and, beside a SQLite file, the artifacts."""

    @classmethod
    def from_environment(cls) -> Self:
        """Resolve $MLFLOW_TRACKING_URI against the working directory."""
        uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE_PREFIX}mlflow.db"
        if not uri.startswith(_SQLITE_PREFIX):
            return cls(uri, None, Path.cwd() / "mlruns")
        path, separator, query = uri.removeprefix(_SQLITE_PREFIX).partition("?")
        if path.startswith("file:") and "uri=true" in query.lower():  # SQLite's URI filename syntax
            database = Path(unquote(path.removeprefix("file:"))).resolve()
        else:
            database = Path(unquote(path)).resolve()
            uri = to_sqlite_uri(database) + separator + query
        return cls(uri, database, database.parent / "mlruns")

    @property
    def is_server(self) -> bool:
        """Whether the backend is an HTTP tracking server."""
        return self.uri.startswith(("http://", "https://"))

    @property
    def public_uri(self) -> str:
        """The URI without credentials."""
        if self.database:
            return self.uri
        return re.sub("://.*@", "://", _PASSWORD_OPTION.sub("", self.uri)).partition("?")[0]

    def redact_password(self, text: str) -> str:
        """Mask the URI's password in `text`. Drivers quote the URI, or fragments of a badly escaped password."""
        for password in re.findall("://[^:/]*:(.*)@", self.uri) + _PASSWORD_OPTION.findall(self.uri):
            for secret in [password, unquote(password), *re.split("[@/?#:]", password)]:
                if secret:
                    text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return text

    def __str__(self) -> str:
        return str(self.database or self.public_uri)


def to_sqlite_uri(database: Path) -> str:
    """Return the SQLAlchemy URI of a SQLite file."""
    return _SQLITE_PREFIX + database.as_posix().replace("%", "%25").replace("?", "%3F")
