"""Write 6e01f98.zip: models of format version 2, with the predictions that this commit made for simulated data.

Run this script with commit 6e01f98 first on PYTHONPATH.
"""

import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import tlbench

MODELS = {
    "disvm-zscore": {"method": "disvm", "preprocess": "zscore"},
    "disvm-rbf": {"method": "disvm-rbf"},
    "center-tca": {"method": "center+tca"},
}


def write_models(output_directory):
    rng = np.random.default_rng(0)
    cells = [("A", subject) for subject in range(8)] + [("B", subject) for subject in range(10)]
    rows = [(*cell, label) for cell in cells for label in ("go", "stop") * 2]
    samples = pd.DataFrame(rows, columns=["experiment", "subject", "label"])
    X = rng.normal(size=(len(samples), 12)) + rng.normal(size=(10, 12))[samples["subject"]] + 3
    X += np.outer(samples["label"] == "stop", rng.normal(0, 0.6, 12))
    table = samples.join(pd.DataFrame(X.round(3)).add_prefix("v"))
    table[samples["subject"] < 8].to_csv("old.csv", index=False)
    table[samples["subject"] >= 8].to_csv(output_directory / "new.csv", index=False)
    for name, options in MODELS.items():
        model_path = output_directory / f"{name}.tlbench"
        tlbench.fit("old.csv", task="A->B", inner_splits=3, output=model_path, **options)
        model = tlbench.Model.load(model_path)
        for suffix, together in (("", False), ("-together", True)):
            predictions = model.predict(output_directory / "new.csv", together=together)
            predictions.to_csv(output_directory / f"{name}{suffix}.csv", index=False)


if __name__ == "__main__":
    archive_stem = Path(__file__).resolve().with_name("6e01f98")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("output").mkdir()
        write_models(Path("output"))
        shutil.make_archive(str(archive_stem), "zip", "output")
