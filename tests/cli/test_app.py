"""Start-up cost and the listing commands."""

import subprocess
import sys


def test_cli_import_loads_no_heavy_library():
    code = "import sys, tlbench.cli.app; print({'numpy', 'pandas', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_listing_commands(cli):
    assert "centered-svm" in cli("methods").stdout
    assert "stop-vs-go" in cli("datasets").stdout
    output = " ".join(cli("inspect", "simulated").stdout.split())
    assert "A 20 39 78 negative: 39, positive: 39" in output
    assert "A&B->C" in output
