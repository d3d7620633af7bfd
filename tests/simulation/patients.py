"""A simulated multi-site study of patients and controls."""

import numpy as np

from tlbench import Dataset


def simulate_patients(seed, *, prevalence=(0.5, 0.5), age_difference=0.0, effect=0.0, subject_count=120):
    """Simulate patients and controls with one row each, at six sites, with site and age effects."""
    rng = np.random.default_rng(seed)
    site = np.arange(subject_count) % 6
    label = (rng.random(subject_count) < np.where(site % 2, *prevalence)).astype(int)
    age = rng.normal(45, 10, subject_count) + age_difference * label
    X = rng.normal(size=(subject_count, 100)) + 0.7 * rng.normal(size=(6, 100))[site]
    X += np.outer((age - 45) / 20, rng.normal(size=100)) + effect * np.outer(label, rng.normal(size=100))
    samples = {
        "label": label,
        "subject": range(subject_count),
        "site": site,
        "age": age,
        "experiment": np.where(site < 2, "A", "B"),
    }
    return Dataset(X, samples, "patients", covariates={"site": "categorical", "age": "continuous"})
