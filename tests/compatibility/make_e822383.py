"""Write e822383.zip: the runs, datasets and models that this release saved for small simulated data.

Run this script with commit e822383 first on PYTHONPATH.
"""

import json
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

DESCRIPTION = """name = "aged"
source = "old.csv"
features = "v*"
simulated = true
description = "Twelve simulated features."
credit = "Simulated for tlbench's tests."
[covariates]
age = "continuous"
"""
MODELS = {
    "svm": "--method svm --dataset old.npz",
    "adaptive-rls": "--method adaptive-rls --dataset old.npz --reference reference.npz",
    "disvm-zscore": "--method disvm --dataset old.npz --preprocess zscore --positive go",
    "images": "--method disvm --dataset old-images.csv --mask mask.nii.gz --bootstrap 20",
    "disvm-rbf-age": "--method disvm-rbf --dataset aged.toml",
    "center-tca": "--method center+tca --dataset old.npz",
    "meda": "--method meda --dataset old.npz",
}
FOLD_OPTIONS = "--repeats 2 --folds 4 --workers 0"


def run_command(arguments):
    return subprocess.check_output([sys.executable, "-m", "tlbench", *arguments.split()], text=True)


def write_datasets():
    rng = np.random.default_rng(0)
    cells = [("A", subject) for subject in range(8)] + [("B", subject) for subject in range(10)]
    rows = [(*cell, label) for cell in cells for label in ("go", "stop") * 2]
    samples = pd.DataFrame(rows, columns=["experiment", "subject", "label"])
    X = rng.normal(size=(len(samples), 12)) + rng.normal(size=(10, 12))[samples["subject"]] + 3
    X += np.outer(samples["label"] == "stop", rng.normal(0, 0.6, 12))
    table = samples.assign(age=20.5 + 3 * samples["subject"]).join(pd.DataFrame(X.round(3)).add_prefix("v"))
    images = samples.assign(path=[f"images/{row}.nii.gz" for row in samples.index])
    Path("images").mkdir()
    volumes = {
        **dict(zip(images["path"], X)),
        "mask.nii.gz": np.arange(12) % 4 > 0,
        "atlas.nii.gz": np.arange(12) // 6 + 1,
    }
    for path, values in volumes.items():
        nibabel.Nifti1Image(values.reshape(2, 2, 3).astype(np.float32), np.eye(4)).to_filename(path)
    for name, row_mask in (("old", samples["subject"] < 8), ("new", samples["subject"] >= 8)):
        table[row_mask].to_csv(f"{name}.csv", index=False)
        images[row_mask].to_csv(f"{name}-images.csv", index=False)
        run_command(f"convert {name}.csv {name}.npz --features v*")
    reference = samples.assign(experiment="R" + samples["experiment"])
    reference.join(pd.DataFrame(rng.normal(size=X.shape)).add_prefix("v")).to_csv("reference.csv", index=False)
    run_command("convert reference.csv reference.npz")
    Path("aged.toml").write_text(DESCRIPTION)
    run_command("convert aged.toml aged.npz")
    run_command("convert old-images.csv images.npz --mask mask.nii.gz")


def write_runs():
    import tlbench

    options = f"{FOLD_OPTIONS} --inner-splits 3"
    sweep = f"sweep --dataset old.npz --task A->B {options}"
    run_command(f"{sweep} --method svm-t --method svm --method adaptive-rls")
    run_command(f"{sweep} --method disvm --permutations 9 --set C=1,10")
    run_command(f"{sweep} --method adaptive-rls --reference reference.npz")
    run_command(f"sweep --dataset old.csv --features v1* --keep go,stop --task A->B --method rls {options}")
    run_command(f"sweep --dataset aged.toml --task A->B --method rls --protocol cross {options}")
    run_command(f"sweep --dataset old-images.csv --atlas atlas.nii.gz --task A->B --method rls {options}")
    run_command(f"searchlight --dataset old-images.csv --task A->B --radius 1 --permutations 19 {FOLD_OPTIONS}")
    run_command(
        f"sensitivity --dataset old.npz --task A->B --method rls --parameter alpha --values 1,10 {FOLD_OPTIONS}"
    )
    benchmark = run_command(f"benchmark --dataset old.npz --method rls --method svm --json {options} --seed 1")
    Path("printed/benchmark.json").write_text(benchmark)
    titles = []
    for index, comparison in enumerate(tlbench.comparisons()):
        titles.append(comparison.title)
        comparison.intervals.to_csv(f"printed/intervals-{index}.csv", index=False)
        comparison.pairs.to_csv(f"printed/pairs-{index}.csv", index=False)
    Path("printed/titles.json").write_text(json.dumps(titles))
    run_command("compare --output printed/compare.csv")
    run_command("report --output printed/report.html")
    page = Path("printed/report.html")
    commands = [
        line for line in page.read_text().splitlines() if "tlbench sweep " in line or "tlbench benchmark " in line
    ]
    Path("printed/commands.html").write_text("\n".join(commands))
    page.unlink()


def write_models():
    for name, options in MODELS.items():
        run_command(f"fit {options} --task A->B --inner-splits 3 --output models/{name}.tlbench")
        new_rows = "new-images.csv" if name == "images" else "new.csv"
        run_command(f"predict models/{name}.tlbench {new_rows} --output printed/{name}.csv")
        run_command(f"predict models/{name}.tlbench {new_rows} --together --output printed/{name}-together.csv")


def remove_local_paths():
    with closing(sqlite3.connect("mlflow.db", isolation_level=None)) as database:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, '/project')", [str(Path.cwd())])
        database.execute("VACUUM")
    for path in Path().rglob("*.png"):  # Figures would make up most of the archive.
        path.unlink()


if __name__ == "__main__":
    archive_stem = Path(__file__).resolve().with_name("e822383")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("printed").mkdir()
        write_datasets()
        write_runs()
        write_models()
        remove_local_paths()
        shutil.make_archive(str(archive_stem), "zip")
