"""Time to fit and apply each estimator on all cores, against kalelinear and skada where they have it."""

import time
import warnings
from dataclasses import replace

import numpy as np
import skada
from kalelinear import estimator as kale_estimator
from kalelinear import transformer as kale_transformer

import tlbench
from benchmarks.inputs import INPUTS, make_samples, plan_sweep, simulate_gaussian
from benchmarks.timing import start_table, time_call

COMPONENT_COUNT = 30
MAX_ROUNDS = 10
TIME_BUDGET_SECONDS = 8  # No further round starts after this time.


def _make_float64_input():
    data, task = INPUTS["paper-size"]()
    return replace(data, X=data.X.astype(float)), task


def _make_centered_input():
    data, task = INPUTS["paper-size"]()
    return replace(data, X=data.X - data.X.mean(axis=0)), task


def _make_offset_input():
    data, task = INPUTS["paper-size"]()
    return replace(data, X=data.X + 100 * data.X.std()), task


SHAPES = {
    "240 × 228,546, float32": INPUTS["paper-size"],
    "240 × 228,546, float32, centred": _make_centered_input,
    "240 × 228,546, float32, offset of 100 SD": _make_offset_input,
    "240 × 228,546, float64": _make_float64_input,
    "336 × 3,000": INPUTS["unequal"],
    "600 × 50": INPUTS["few-features"],
    "1,800 × 120": lambda: simulate_gaussian(make_samples(150), 120, 0.1, seed=79),
}


def build_fit_functions(X, y, is_target, A):
    """Return name → (tlbench's fit, baseline name → its fit). Only the source rows, which come first, have labels."""
    is_source = ~is_target
    domain = is_target.astype(int)
    partial_y = np.where(is_source, y, -1)
    kale_options = {"n_components": COMPONENT_COUNT, "kernel": "linear"}
    domain_options = {"covariates": domain, "target_covariate": 1}
    return {
        "DISVM": (
            lambda: tlbench.DISVM().fit(X, y, A, is_source),
            {"kalelinear": lambda: kale_estimator.CoIRSVM().fit(X, y[is_source], A)},
        ),
        "SVM": (lambda: tlbench.SVM().fit(X, y), {"kalelinear": lambda: kale_estimator.CoIRSVM().fit(X, y)}),
        "TCA": (
            lambda: tlbench.TCA(COMPONENT_COUNT).fit(X, target=is_target),
            {
                "kalelinear": lambda: kale_transformer.TCA(**kale_options).fit(X, **domain_options),
                "skada": lambda: skada.TransferComponentAnalysisAdapter("linear", COMPONENT_COUNT).fit(
                    X, sample_domain=1 - 3 * domain
                ),
            },
        ),
        "SSTCA": (
            lambda: tlbench.SSTCA(COMPONENT_COUNT).fit(X, y, is_target),
            {
                "kalelinear": lambda: kale_transformer.TCA(**kale_options).fit(
                    X, partial_y, **domain_options, unlabeled_value=-1
                )
            },
        ),
        # kalelinear's JDA makes one class-wise pass, on labels passed to it.
        "JDA, one class-wise pass": (
            lambda: tlbench.JDA(COMPONENT_COUNT, passes=2).fit(X, y, is_target),
            {"kalelinear": lambda: kale_transformer.JDA(**kale_options).fit(X, y, **domain_options)},
        ),
        "MIDA": (
            lambda: tlbench.MIDA(COMPONENT_COUNT).fit(X, covariates=A),
            {"kalelinear": lambda: kale_transformer.MIDA(**kale_options, augment="pre").fit(X, covariates=A)},
        ),
        "SMIDA": (
            lambda: tlbench.SMIDA(COMPONENT_COUNT).fit(X, y, A, is_source),
            {
                "kalelinear": lambda: kale_transformer.MIDA(**kale_options, augment="pre").fit(
                    X, partial_y, covariates=A
                )
            },
        ),
        "MEDA": (lambda: tlbench.MEDA().fit(X, y, is_target), {}),
    }


def _apply_model(model, X, A):
    if hasattr(model, "predict"):
        return model.predict(X)
    if isinstance(model, skada.TransferComponentAnalysisAdapter):
        return model.transform(X, sample_domain=np.full(len(X), -2))
    if isinstance(model, tlbench.MIDA | kale_transformer.MIDA):
        return model.transform(X, covariates=A)
    return model.transform(X)


def _time_fit(fit, X, A):
    """Return the seconds to fit, and the seconds to fit and then predict or transform."""
    time.sleep(0.2)  # BLAS threads keep spinning for a while after the previous fit.
    with warnings.catch_warnings(action="ignore"):
        try:
            fit_seconds, model = time_call(fit)
        except np.linalg.LinAlgError:
            return np.inf, np.inf
        return fit_seconds, fit_seconds + time_call(_apply_model, model, X, A)[0]


def _time_fits(fit_functions, X, A):
    """Return each function's best timings. Rounds interleave the functions, so that load affects all alike."""
    rounds = []
    start = time.perf_counter()
    while not rounds or (len(rounds) < MAX_ROUNDS and time.perf_counter() - start < TIME_BUDGET_SECONDS):
        rounds.append([_time_fit(fit, X, A) for fit in fit_functions])
    return np.min(rounds, axis=0)


def run_section(inputs=tuple(SHAPES)):
    headers = "shape", "estimator", "tlbench (ms)", "fastest rival", "its ms", "ratio", "with predict or transform"
    print_row = start_table("One fit on simulated data, the best of up to 10", *headers)
    for shape in inputs:
        data, task = SHAPES[shape]()
        design = plan_sweep(data, "svm", task).design
        X = data.X / np.sqrt(data.X.var(axis=0).sum())
        A = design.layout.covariates
        for name, (fit, baselines) in build_fit_functions(X, design.y, design.layout.is_target, A).items():
            _apply_model(fit(), X, A)  # Trigger JIT compilation.
            (tlbench_seconds, tlbench_total_seconds), *baseline_timings = _time_fits([fit, *baselines.values()], X, A)
            timings = dict(zip(baselines, map(tuple, baseline_timings)))
            baseline = min(timings, key=timings.get, default=None)
            if baseline and timings[baseline][0] < np.inf:
                baseline_seconds = timings[baseline][0]
                total_speedup = min(seconds for _, seconds in timings.values()) / tlbench_total_seconds
                print_row(
                    shape,
                    name,
                    1e3 * tlbench_seconds,
                    baseline,
                    1e3 * baseline_seconds,
                    f"{baseline_seconds / tlbench_seconds:.2f}×",
                    f"{total_speedup:.1f}×",
                )
            else:
                print_row(
                    shape,
                    name,
                    1e3 * tlbench_seconds,
                    f"{baseline} raises LinAlgError" if baseline else "none has it",
                    "",
                    "",
                    "",
                )
