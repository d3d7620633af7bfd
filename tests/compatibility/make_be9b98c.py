"""Write be9b98c.zip: the files and output of that release for small simulated data.

Run it only with that release (commit be9b98c) first on PYTHONPATH. A later release gets a zip of its own.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from tlbench.tracking.store import Store  # The module and name in commit be9b98c.

import tlbench
from tlbench.tracking.leaderboard import refresh_leaderboards

DESCRIPTION = 'Name = "aged"\nsource = "old.csv"\nfeatures = "v*"\nsimulated = true\n[covariates]\nage = "continuous"\n'
MODELS = {
    "svm": "--method svm --dataset old.npz",
    "disvm": "--method disvm --dataset old.npz",
    "disvm-zscore": "--method disvm --dataset old.npz --preprocess zscore",
    "images": "--method disvm --dataset old-images.csv --mask mask.nii.gz",
    "disvm-rbf": "--method disvm-rbf --dataset old.npz",
    "disvm-rbf-zscore": "--method disvm-rbf --dataset old.npz --preprocess zscore",
    "disvm-rbf-age": "--method disvm-rbf --dataset aged.toml",
    "meda": "--method meda --dataset old.npz",
    "mida": "--method mida --dataset old.npz",
    "pca-t-rbf": "--method pca-t --dataset old.npz --set classifier=rbf",
    "centered-svm": "--method centered-svm --dataset old.npz",
}


def run_command(arguments):
    return subprocess.check_output([sys.executable, "-m", "tlbench", *arguments.split()], text=True)


def write_data():
    rng = np.random.default_rng(0)
    cells = [("A", subject) for subject in range(8)] + [("B", subject) for subject in range(10)]
    rows = [(*cell, label) for cell in cells for label in ("go", "stop") * 2]
    samples = pd.DataFrame(rows, columns=["experiment", "subject", "label"])
    X = rng.normal(size=(len(samples), 12)) + rng.normal(size=(10, 12))[samples["subject"]] + 3
    X += np.outer(samples["label"] == "stop", rng.normal(0, 0.6, 12)) + np.outer(samples["experiment"] == "B", X[0] / 4)
    table = samples.assign(age=20.5 + 3 * samples["subject"]).join(pd.DataFrame(X.round(3)).add_prefix("v"))
    images = samples.assign(path=[f"images/{row}.nii.gz" for row in samples.index])
    Path("images").mkdir()
    for path, row in zip([*images["path"], "mask.nii.gz"], [*X, np.arange(12) % 4 > 0]):
        nibabel.Nifti1Image(row.reshape(2, 2, 3).astype(np.float32), np.eye(4)).to_filename(path)
    for name, row_mask in (("old", samples["subject"] < 8), ("new", samples["subject"] >= 8)):
        table[row_mask].to_csv(f"{name}.csv", index=False)
        images[row_mask].to_csv(f"{name}-images.csv", index=False)
        run_command(f"convert {name}.csv {name}.npz --features v*")
    Path("aged.toml").write_text(DESCRIPTION)


def write_sweeps():
    sweep = "sweep --dataset old.npz --task A->B --repeats 2 --folds 4 --inner-splits 3 --workers 1"
    run_command(f"{sweep} --method svm-t --method svm --method mida")
    run_command(f"{sweep} --method disvm --permutations 9")
    (comparison,) = tlbench.comparisons()
    for metric in ("accuracy", "p_value"):
        tlbench.compare(metric).to_csv(f"printed/{metric}.csv")
    comparison.intervals.to_csv("printed/intervals.csv", index=False)
    comparison.pairs.to_csv("printed/pairs.csv", index=False)
    run_command("compare --output printed/compare.csv")
    refresh_leaderboards(Store())


def write_models():
    for name, options in MODELS.items():
        run_command(f"fit {options} --task A->B --inner-splits 3 --output models/{name}.tlbench")
        new_data = "new-images.csv" if name == "images" else "new.csv"
        run_command(f"predict models/{name}.tlbench {new_data} --output printed/{name}.csv")
    for path in Path("models").iterdir():
        if path.suffix != ".tlbench":
            path.unlink()


def sanitize_store():
    with closing(sqlite3.connect("mlflow.db", isolation_level=None)) as database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, '/project')", [str(Path.cwd())])
        database.execute("VACUUM")
    for path in Path("mlruns").rglob("*.png"):  # Figures would dominate the size of the zip.
        path.unlink()


if __name__ == "__main__":
    archive_path = Path(__file__).resolve().with_name("be9b98c")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("printed").mkdir()
        write_data()
        write_sweeps()
        write_models()
        sanitize_store()
        shutil.make_archive(str(archive_path), "zip")
