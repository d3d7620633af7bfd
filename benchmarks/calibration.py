"""Error rates of the permutation test, the paired test and the intervals, on simulated datasets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

from benchmarks.inputs import make_samples, plan_sweep
from benchmarks.timing import start_table
from tlbench import Dataset
from tlbench.evaluation.statistics import UnitScores, estimate_difference, estimate_score
from tlbench.execution.executor import compute_result

DATASET_COUNT = 100
PERMUTATION_COUNT = 19  # p = 0.05 exactly when the real labels beat every permutation


class CalibrationDesign(NamedTuple):
    samples: pd.DataFrame
    feature_count: int
    effect: float
    method: str = "disvm"
    settings: dict = {}
    autocorrelation: float = 0.0
    tunes_parameters: bool = False

    def simulate_pair(self, seed, effect):
        """Yield two datasets with the same effect and independent noise, so of equal expected accuracy."""
        rng = np.random.default_rng(seed)
        row_count = len(self.samples)
        signal = np.linspace(-1, 1, self.samples["label"].nunique())[pd.factorize(self.samples["label"])[0], None]
        for _ in range(2):
            X = rng.normal(size=(row_count, self.feature_count))
            if rho := self.autocorrelation:
                for run_indices in self.samples.groupby("run").indices.values():
                    X[run_indices] = lfilter([np.sqrt(1 - rho**2)], [1, -rho], X[run_indices], axis=0)
            for column in ("subject", "experiment"):
                codes, names = pd.factorize(self.samples[column])
                X += 0.6 * rng.normal(size=(len(names), self.feature_count))[codes]
            yield Dataset(X + effect * signal, self.samples)

    def evaluate(self, data, **settings):
        *sources, target = data.experiments
        task = f"{'&'.join(sources)}->{target}" if sources else None
        overrides = {}
        if not self.tunes_parameters:
            overrides["C"] = 10
            if self.method == "disvm":
                overrides["lam"] = 100
        sweep = plan_sweep(
            data, self.method, task, overrides, **{"repeats": 2, "inner_splits": 3, **self.settings, **settings}
        )
        result = compute_result(sweep)
        return result.metrics, [UnitScores.from_predictions(result.tables["predictions"], sweep.design.protocol.name)]


def _make_block_samples():
    rng = np.random.default_rng(0)
    rows = [(run, label) for run in range(8) for label in rng.permutation(list("aabb")) for _ in range(5)]
    return pd.DataFrame(rows, columns=["run", "label"]).assign(experiment="A", subject=1)


_PATIENTS = make_samples(24, "AB", 1, "x").assign(label=lambda samples: samples["subject"] % 2)
DESIGNS = {
    "20 subjects, 3 experiments": CalibrationDesign(make_samples(20), 200, 0.08),
    "8 subjects, searched": CalibrationDesign(make_samples(8, "AB", 4), 60, 0.14, tunes_parameters=True),
    "40 subjects, new-subject": CalibrationDesign(
        make_samples(40, "AB", 1), 30, 0.17, "svm", {"protocol": "new-subject"}
    ),
    "12 subjects, 3 classes, leave one out": CalibrationDesign(
        make_samples(12, "AB", 2, "abc"), 80, 0.17, "centered-svm", {"folds": "all", "repeats": 1}
    ),
    "24 patients and controls": CalibrationDesign(_PATIENTS, 40, 0.3, "svm"),
    "1 subject, autocorrelated blocks": CalibrationDesign(_make_block_samples(), 40, 0.22, "svm", {"folds": 4}, 0.7),
    "12 subjects, protocol sample": CalibrationDesign(
        make_samples(12, "AB"), 300, 0.1, "disvm", {"protocol": "sample"}
    ),
}


def evaluate_dataset(design, seed):
    outcome = {}
    scores = {}
    for name, effect in (("null", 0.0), ("real", design.effect)):
        first, second = design.simulate_pair([seed, name == "real"], effect)
        metrics, scores[name] = design.evaluate(first, permutations=PERMUTATION_COUNT)
        outcome[f"permutation {name}"] = metrics["p_value"] <= 0.05
        equal_effect_scores = design.evaluate(replace(first, X=second.X))[1]
        outcome[f"paired equal {name}"] = estimate_difference(scores[name], equal_effect_scores).p_value < 0.05
        outcome |= dict(zip((f"accuracy {name}", f"low {name}", f"high {name}"), estimate_score(scores[name])))
    outcome["paired real"] = estimate_difference(scores["real"], scores["null"]).p_value < 0.05
    return outcome


def estimate_rates(design, dataset_count=DATASET_COUNT, n_jobs=-1):
    """Return mean outcomes over datasets. Coverage is of the expected accuracy, estimated from all datasets."""
    outcomes = pd.DataFrame(Parallel(n_jobs)(delayed(evaluate_dataset)(design, seed) for seed in range(dataset_count)))
    for name in ("null", "real"):
        expected_accuracy = outcomes[f"accuracy {name}"].mean()
        outcomes[f"covered {name}"] = (outcomes[f"low {name}"] <= expected_accuracy) & (
            expected_accuracy <= outcomes[f"high {name}"]
        )
    return outcomes.mean()


def run_section():
    columns = {
        "accuracy null": "accuracy, no effect",
        "accuracy real": "accuracy, effect",
        "permutation null": "permutation test's false positives",
        "permutation real": "its power",
        "paired equal null": "paired test's false positives, no effect",
        "paired equal real": "with equal effects",
        "paired real": "its power",
        "covered null": "covered, no effect",
        "covered real": "covered, effect",
    }
    print_row = start_table(
        f"Percent of {DATASET_COUNT} simulated datasets (standard error near 5%: 2.2 points)",
        "design",
        *columns.values(),
    )
    for name, design in DESIGNS.items():
        rates = estimate_rates(design)
        print_row(name, *(f"{100 * rates[column]:.1f}" for column in columns))
