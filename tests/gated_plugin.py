"""A method whose progress a test controls through the directory named by $GATE.

Every fold creates a file there. Fits block once the file count reaches the number in the file `limit`.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import tlbench


def wait_for_gate(gate_directory):
    while True:
        fit_count = len(list(gate_directory.glob("fit-*")))
        if fit_count < int((gate_directory / "limit").read_text() or 0):
            with suppress(FileExistsError):  # Another worker claimed this index.
                (gate_directory / f"fit-{fit_count}").touch(exist_ok=False)
                return
        time.sleep(0.01)


class GatedMethod(tlbench.ClassifierMethod):
    name = "gated"

    def fit(self, rows, labels):
        if not labels.mask.all():  # A fold's second fit, without its held-out rows, is not gated.
            wait_for_gate(Path(os.environ["GATE"]))
        direction = (2 * labels.y - 1) @ rows.X[labels.mask]
        return lambda new: new.X @ direction


@tlbench.hookimpl
def tlbench_methods():
    return [GatedMethod()]
