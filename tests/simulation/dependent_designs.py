"""Simulated designs whose rows depend on each other in ways that no column with a role describes."""

import numpy as np
import pandas as pd

from tlbench import Dataset


def simulate_features(rng, samples, offsets, effect=0.0, feature_count=100):
    """Return white noise, plus a pattern for each group of `offsets`, plus a pattern of size `effect` for the label."""
    X = rng.normal(size=(len(samples), feature_count))
    for groups, size in [*((groups, 1.0) for groups in offsets), (samples["label"], effect)]:
        codes, values = pd.factorize(np.asarray(groups))
        X += size * rng.normal(size=(len(values), feature_count))[codes]
    return X


def simulate_twins(seed, name="family_id", effect=0.0, concordance=1.0):
    rng = np.random.default_rng(seed)
    family = np.arange(80) // 2
    label = family % 2
    label[1::2] ^= rng.random(40) >= concordance
    samples = pd.DataFrame({"label": label, "subject": np.arange(80), name: family})
    return Dataset(simulate_features(rng, samples, [family], effect), samples)


def simulate_scan_days(seed, name="visit", effect=0.0, is_counterbalanced=True):
    """Simulate two tasks that each subject does on both of two days, with one condition a day."""
    rng = np.random.default_rng(seed)
    experiment, subject, day = np.indices((2, 20, 2)).reshape(3, -1)
    label = (subject + day) % 2 if is_counterbalanced else day
    samples = pd.DataFrame({"label": label, "experiment": np.array(["A", "B"])[experiment], "subject": subject})
    samples[name] = day
    return Dataset(simulate_features(rng, samples, [subject, 2 * subject + day], effect), samples)


def simulate_scanners(seed, name="scanner", effect=0.0, prevalence=(0.25, 0.75), has_offsets=True):
    rng = np.random.default_rng(seed)
    scanner = np.arange(120) % 2
    label = (np.arange(120) // 2 < 60 * np.take(prevalence, scanner)).astype(int)
    samples = pd.DataFrame({"label": label, "subject": np.arange(120), name: np.array(["GE", "Siemens"])[scanner]})
    return Dataset(simulate_features(rng, samples, [scanner] if has_offsets else [], effect), samples)


def simulate_time_series(seed, effect=0.0, segment_length=10, persistence=0.9, row_count=400):
    """Simulate first-order autoregressive noise, with segments of one label in random order."""
    rng = np.random.default_rng(seed)
    samples = pd.DataFrame(
        {"label": rng.permutation(np.arange(row_count // segment_length) % 2).repeat(segment_length)}
    )
    X = rng.normal(size=(row_count, 100))
    for index in range(1, row_count):
        X[index] = persistence * X[index - 1] + np.sqrt(1 - persistence**2) * X[index]
    return Dataset(X + effect * np.outer(samples["label"], rng.normal(size=100)), samples)


def simulate_spanning_sites(seed, effect=0.0, site_count=8, site_size=10, is_matched=True):
    """Simulate sites with equally many patients and controls, who are divided at random between two experiments."""
    rng = np.random.default_rng(seed)
    row_count = site_count * site_size
    site = np.arange(row_count) // site_size
    label = np.arange(row_count) % 2
    samples = pd.DataFrame(
        {
            "label": label if is_matched else rng.permutation(label),
            "experiment": rng.permutation(np.array(["A", "B"]).repeat(row_count // 2)),
            "subject": np.arange(row_count),
            "site": site,
        }
    )
    return Dataset(simulate_features(rng, samples, [site], effect), samples)
