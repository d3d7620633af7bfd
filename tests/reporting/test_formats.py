"""Escaping of user-supplied names in exported tables."""

import io
import shutil
import subprocess

import pandas as pd
import pytest


@pytest.mark.slow
def test_markup_in_names_is_escaped_in_csv_and_latex(markup_names, cli, working_directory):
    _, method = markup_names
    cells = pd.read_csv(io.StringIO(cli("compare", "--format", "csv").stdout), header=None, dtype=str).stack().dropna()
    assert not cells.str.startswith("=").any()
    assert f"'{method}" in set(cells)
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    cli("compare", "--output", "table.tex")
    (working_directory / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    command = ["pdflatex", "-halt-on-error", "paper"]
    process = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert process.returncode == 0, process.stdout
