import traceback

import pytest

from tlbench.exceptions import StorageError
from tlbench.tracking.client import ExperimentClient


@pytest.fixture
def connection_error(working_directory, monkeypatch):
    """A function from a tracking URI to its error message. The password "sesame" must not be in the traceback."""

    def get_message(uri):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        with pytest.raises(StorageError) as error_info:
            ExperimentClient()
        assert "sesame" not in "".join(traceback.format_exception(error_info.value))
        return str(error_info.value)

    return get_message
