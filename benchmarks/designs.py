"""Simulated study designs, each a function from a random generator to its samples and covariates."""

from functools import partial

import numpy as np
import pandas as pd

from tlbench import Dataset
from tlbench.datasets.samples import compute_group_codes

SITE_COVARIATE = {"site": "categorical"}


def _assign_subjects(rows):
    return pd.DataFrame(rows).assign(subject=range(len(rows)))


def make_site_design(rng, site_count, class_sizes, experiments="AB"):
    """Return a design whose sites have `class_sizes` subjects per class, with one row each."""
    rows = [
        {"experiment": experiment, "site": f"{experiment}{site}", "label": label}
        for experiment in experiments
        for site in range(site_count)
        for label, size in enumerate(class_sizes)
        for _ in range(size)
    ]
    return _assign_subjects(rows), SITE_COVARIATE


def make_condition_per_run_design(rng):
    rows = [
        {"experiment": experiment, "run": run, "label": run % 2}
        for experiment in "AB"
        for run in range(8)
        for _ in range(4)
    ]
    return pd.DataFrame(rows), {}


def make_subjectless_design(rng):
    return pd.DataFrame({"experiment": np.repeat(["A", "B"], 12), "label": np.arange(24) % 2}), {}


def make_repeated_patient_design(rng):
    samples, _ = make_site_design(rng, 1, (3, 3))
    return samples.loc[samples.index.repeat(4)].drop(columns="site"), {}


def make_age_matched_design(rng):
    samples, _ = make_site_design(rng, 1, (15, 15))
    ages = rng.uniform(20, 70, (2, 1, 15)) + rng.normal(size=(2, 2, 15))
    return samples.drop(columns="site").assign(age=ages.ravel()), {"age": "continuous"}


def make_marginally_matched_design(rng):
    """Return a design whose classes have the same sites, sexes and ages, in different combinations."""
    samples, _ = make_site_design(rng, 1, (16, 16))
    values = {"site": np.arange(16) % 4, "sex": np.arange(16) % 2, "age": rng.uniform(20, 70, 16)}
    for name, column in values.items():
        samples[name] = np.concatenate([rng.permutation(column) for _ in range(4)])
    return samples, {**SITE_COVARIATE, "sex": "categorical", "age": "continuous"}


def make_unmatched_design(rng):
    samples, _ = make_site_design(rng, 4, (5, 5))
    permuted_labels = samples.groupby("experiment")["label"].transform(lambda labels: rng.permutation(labels))
    return samples.assign(label=permuted_labels, age=rng.uniform(20, 70, len(samples))), {
        **SITE_COVARIATE,
        "age": "continuous",
    }


def make_crossover_design(rng):
    """Return a design with one condition per session, in counterbalanced order."""
    experiment, subject, session = np.indices((2, 16, 2)).reshape(3, -1)
    columns = {"experiment": np.array(["A", "B"])[experiment], "subject": subject, "session": session}
    return pd.DataFrame({**columns, "label": (subject + session) % 2}), {"session": "categorical"}


def make_random_design(rng):
    """Draw a design's subjects, runs, sessions, sites, matching, missing rows and unequal counts."""
    class_count = rng.choice([2, 2, 3])
    subject_count = rng.integers(12, 25)
    site_count = rng.integers(1, 5)
    label_level = rng.choice(["row", "run", "subject"])
    run_count = class_count * rng.integers(1, 3) if label_level == "run" else rng.integers(1, 3)
    is_matched, shares_subjects, has_extra_rows = rng.random(3) < 0.5
    rows = []
    for experiment_index, experiment in enumerate("AB"):
        first_subject = 0 if shares_subjects else 100 * experiment_index
        for subject_index in range(subject_count):
            subject_rng = np.random.default_rng(
                [
                    subject_count,
                    first_subject + (subject_index // class_count if is_matched else subject_index),
                    site_count,
                ]
            )
            subject_columns = {
                "subject": first_subject + subject_index,
                "site": subject_rng.integers(site_count),
                "age": subject_rng.uniform(20, 70),
            }
            for run in range(run_count):
                labels = {
                    "row": range(class_count),
                    "run": [(subject_index + run) % class_count],
                    "subject": [subject_index % class_count],
                }[label_level]
                labels = list(labels)
                if has_extra_rows and rng.random() < 0.3:
                    labels.append(labels[0])
                for label in labels:
                    rows.append(
                        {"experiment": experiment, **subject_columns, "run": run, "session": run % 2, "label": label}
                    )
    samples = pd.DataFrame(rows)
    covariate_kinds = {**SITE_COVARIATE, "age": "continuous", "session": "categorical"}
    covariates = {name: kind for name, kind in covariate_kinds.items() if rng.random() < 0.6}
    return samples[rng.random(len(samples)) >= rng.choice([0, 0.03, 0.15])], covariates


DESIGNS = {
    "10 sites of 3 + 3": partial(make_site_design, site_count=10, class_sizes=(3, 3)),
    "8 runs, one condition each": make_condition_per_run_design,
    "12 rows, no subjects": make_subjectless_design,
    "3 + 3 people, 4 maps each": make_repeated_patient_design,
    "sites of 1 + 1": partial(make_site_design, site_count=15, class_sizes=(1, 1)),
    "sites of 5 + 5": partial(make_site_design, site_count=3, class_sizes=(5, 5)),
    "sites of 10 + 10": partial(make_site_design, site_count=2, class_sizes=(10, 10)),
    "sites of 8 + 7": partial(make_site_design, site_count=3, class_sizes=(8, 7)),
    "age-matched": make_age_matched_design,
    "three classes, sites of 2 + 2 + 2": partial(make_site_design, site_count=6, class_sizes=(2, 2, 2)),
    "matched on the margins": make_marginally_matched_design,
    "unmatched sites and ages": make_unmatched_design,
    "crossover": make_crossover_design,
    "drawn at random": make_random_design,
}


def simulate_dataset(design, seed, *, offsets=0.0, effect=0.0, feature_count=500):
    """Simulate white noise, plus patterns scaled by `offsets` per design column and by `effect` for the label."""
    rng = np.random.default_rng(seed)
    samples, covariates = design(rng)
    X = rng.normal(size=(len(samples), feature_count))
    for name, column in samples.items():
        scale = effect if name == "label" else offsets
        if name == "age":
            X += scale * np.outer((column - column.mean()) / column.std(), rng.normal(size=feature_count))
        else:
            codes = compute_group_codes(samples, name)  # Run 1 of one subject or experiment is not run 1 of another.
            X += scale * rng.normal(size=(codes.max() + 1, feature_count))[codes]
    return Dataset(X, samples, "simulated design", covariates=covariates, simulated=True)
