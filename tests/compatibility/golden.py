"""Golden results: folds, parameters, decisions and scores of every method, protocol and workflow on simulated data.

The cases use the public API alone, so that any release can record them. `python -m tests.compatibility.golden`
rewrites golden.json.gz. Do that only for a change that is meant to alter numbers.
"""

import gzip
import json
import os
import tempfile
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

import tlbench

GOLDEN_PATH = Path(__file__).resolve().with_name("golden.json.gz")
OPTIONS = {"repeats": 1, "folds": 3, "inner_splits": 3, "workers": 0, "progress": False}
METHODS = [
    "adaptive-rls",
    "rls",
    "svm",
    "svm-t",
    "svm-rbf",
    "centered-svm",
    "disvm",
    "disvm-rbf",
    "pca-t",
    "pca",
    "tca",
    "sstca",
    "jda",
    "meda",
    "mida",
    "smida",
    "knn",
    "anova-svm",
    "weight-svm",
    "center+rls",
    "center+tca",
]
PROTOCOLS = ("auto", "subject", "new-subject", "cross", "sample", "unsupervised")


def simulate_dataset(rows, seed=0, feature_count=40, **fields):
    """Simulate features with label, subject and experiment effects for the design in `rows`."""
    rng = np.random.default_rng(seed)
    samples = pd.DataFrame(rows)
    X = rng.normal(size=(len(samples), feature_count))
    for column, scale in (("subject", 0.8), ("experiment", 0.4), ("site", 0.5), ("label", 0.3)):
        if column in samples:
            codes, names = pd.factorize(samples[column])
            X += scale * rng.normal(size=(len(names), feature_count))[codes]
    return tlbench.Dataset(X, samples, "golden", simulated=True, **fields)


def make_balanced(labels="aabb", experiments="AB", subject_count=9, **options):
    rows = [
        {"experiment": experiment, "subject": subject, "label": label}
        for experiment in experiments
        for subject in range(subject_count)
        for label in labels
    ]
    return simulate_dataset(rows, **options)


def make_uneven():
    data = make_balanced(subject_count=12)
    keep_mask = ~np.isin(np.arange(len(data.X)), [2, 50, 61])
    return replace(data, X=data.X[keep_mask], samples=data.samples[keep_mask])


def make_duplicated():
    data = make_balanced()
    X = data.X.copy()
    X[:4] = 2 * X[40:44]
    return replace(data, X=X)


def make_clinical(is_matched=True):
    rng = np.random.default_rng(1)
    rows = [
        {
            "experiment": "AB"[subject // 36],
            "subject": subject,
            "site": f"site{subject // 12}",
            "label": "ab"[subject % 2 if is_matched else int(rng.random() < 0.3 + 0.4 * (subject // 12 % 2))],
            "age": float(rng.uniform(20, 60)),
        }
        for subject in range(72)
    ]
    return simulate_dataset(rows, covariates={"age": "continuous"})


def make_single_subject():
    rows = [
        {"experiment": experiment, "subject": 1, "run": run, "label": label}
        for experiment in "AB"
        for run in range(6)
        for label in "aabb"
    ]
    return simulate_dataset(rows)


def make_images():
    """Write 4 × 4 × 3 volumes with a two-region atlas to the working directory, and load them."""
    data = make_balanced(feature_count=48)
    affine = np.diag([3.0, 3, 3, 1])
    nibabel.Nifti1Image(data.X.T.reshape(4, 4, 3, -1), affine).to_filename("maps.nii")
    nibabel.Nifti1Image(np.repeat([1, 2], 24).reshape(4, 4, 3).astype("uint8"), affine).to_filename("atlas.nii")
    data.samples.to_csv("maps.csv", index=False)
    return tlbench.load_dataset("maps.nii", labels="maps.csv")


DESIGNS = {
    "three-classes": partial(make_balanced, "abc"),
    "wide": partial(make_balanced, feature_count=500),
    "tall": partial(make_balanced, subject_count=15, feature_count=6),
    "uneven": make_uneven,
    "duplicated": make_duplicated,
    "matched-sites": make_clinical,
    "unmatched-sites": partial(make_clinical, is_matched=False),
    "single-subject": make_single_subject,
}


def convert_table(name, table):
    return {f"{name}.{column}": table[column].tolist() for column in table.columns.difference(["run_id"])}


def record_sweep(make_data, method, task="A->B", **options):
    (result,) = tlbench.sweep(make_data(), method, task, **OPTIONS | options)
    record = {f"metrics.{name}": [value] for name, value in result.metrics.items()}
    record["description"] = [result.protocol, result.trained_on]
    record["inner_scores"] = result.trials["inner_score"].tolist()
    return record | convert_table("folds", result.folds) | convert_table("predictions", result.predictions)


def record_reference(method):
    reference = make_balanced(experiments="RS", seed=5)
    return record_sweep(make_balanced, method, reference=reference)


def record_regions(method):
    result = tlbench.regions(make_images(), method, "A->B", atlas="atlas.nii", permutations=5, **OPTIONS)
    return convert_table("table", result.table)


def record_searchlight(method):
    result = tlbench.searchlight(make_images(), method, "A->B", radius=3.5, permutations=3, **OPTIONS)
    return {"accuracy": result.accuracy.ravel().tolist(), "p_value": result.p_value.ravel().tolist()}


def record_learning_curve():
    curve = tlbench.learning_curve(make_balanced(), "disvm", "A->B", sizes=[0, 3], **OPTIONS)
    return convert_table("table", curve.table)


def record_sensitivity():
    curve = tlbench.sensitivity(make_balanced(), "disvm", "A->B", parameter="lam", values=[0, 10], **OPTIONS)
    return convert_table("table", curve.table)


def record_sources():
    return convert_table("table", tlbench.sources(make_balanced(experiments="ABC"), "rls", "C", **OPTIONS).table)


def record_benchmark():
    result = tlbench.benchmark(["rls", "svm"], [make_balanced()], **OPTIONS)
    return convert_table("summary", result.summary.reset_index())


def record_fit(method, **options):
    result = tlbench.fit(make_balanced(), method, "A->B", inner_splits=3, progress=False, **options)
    record = convert_table("predictions", result.predictions)
    record |= convert_table("new", result.model.predict(make_balanced(seed=2), trust_ids=True))
    if result.bootstrap:
        record |= {f"z.{kind}": np.ravel(maps.z).tolist() for kind, maps in result.bootstrap.maps.items()}
    return record


CASES = {
    **{f"method-{method}": partial(record_sweep, make_balanced, method) for method in METHODS},
    **{
        f"protocol-{protocol}-{method}": partial(record_sweep, make_balanced, method, protocol=protocol, repeats=2)
        for protocol in PROTOCOLS
        for method in ("disvm", "adaptive-rls")
    },
    **{
        f"design-{design}-{method}": partial(record_sweep, make_data, method, repeats=2)
        for design, make_data in DESIGNS.items()
        for method in ("disvm", "adaptive-rls")
    },
    **{
        f"permutations-{design}": partial(record_sweep, DESIGNS[design], "rls", permutations=4)
        for design in ("uneven", "matched-sites", "single-subject")
    },
    "permutations-sample": partial(record_sweep, make_balanced, "rls", protocol="sample", permutations=4),
    "step-combat": partial(record_sweep, make_clinical, "combat+svm"),
    "step-residualize": partial(record_sweep, make_clinical, "residualize+svm"),
    "search-grid": partial(record_sweep, make_balanced, "disvm", search="grid"),
    "leave-one-out": partial(record_sweep, make_clinical, "rls", folds="all"),
    "group-by-site": partial(record_sweep, make_clinical, "center+rls", group_by="site"),
    "within-experiment": partial(record_sweep, make_balanced, "svm", "B->B", positive="a"),
    "zscore": partial(record_sweep, make_balanced, "svm", preprocess="zscore", seed=3),
    "reference-adaptive-rls": partial(record_reference, "adaptive-rls"),
    "reference-whiten": partial(record_reference, "whiten+svm"),
    "regions-rls": partial(record_regions, "rls"),
    "regions-svm": partial(record_regions, "svm"),
    "searchlight-rls": partial(record_searchlight, "center+rls"),
    "searchlight-svm": partial(record_searchlight, "svm"),
    "learning-curve": record_learning_curve,
    "sensitivity": record_sensitivity,
    "sources": record_sources,
    "benchmark": record_benchmark,
    "fit-disvm": partial(record_fit, "disvm", bootstrap=20),
    "fit-adaptive-rls": partial(record_fit, "adaptive-rls"),
    "fit-meda": partial(record_fit, "meda"),
}


def load_golden_results():
    return json.loads(gzip.decompress(GOLDEN_PATH.read_bytes()))


def save_golden_results():
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    records = {}
    for name, record_case in CASES.items():
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            records[name] = record_case()
    rounded = json.loads(json.dumps(records), parse_float=lambda text: float(f"{float(text):.10g}"))
    GOLDEN_PATH.write_bytes(gzip.compress(json.dumps(rounded).encode(), mtime=0))


if __name__ == "__main__":
    save_golden_results()
