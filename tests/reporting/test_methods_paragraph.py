"""The methods paragraph agrees with what was computed."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison
from tlbench.reporting.methods_paragraph import build_methods_sentences


def build_paragraph(*runs):
    return " ".join(build_methods_sentences(build_comparison(*runs)))


@pytest.mark.parametrize("protocol", ["subject", "new-subject", "cross", "sample", "unsupervised"])
def test_description_of_splits_matches_folds(protocol):
    run = InMemoryRun(make_data(), set={"C": [1, 10]}, protocol=protocol)
    text = build_paragraph(run)
    design = run.design
    fold_count = len(design.fold_generator)
    fold = design.fold_generator.build_fold(design.y, 0)
    is_target = design.is_target
    subjects = design.samples["subject"]
    test_subjects = set(subjects[fold.test])
    holds_out_subjects = test_subjects.isdisjoint(subjects[is_target & ~fold.test])
    masks_source_labels = test_subjects.isdisjoint(subjects[fold.train & ~is_target])
    assert ("holding out whole subjects" in text) == (holds_out_subjects and fold_count > 1)
    assert ("holding out single samples" in text) == (not holds_out_subjects)
    assert ("all labels of the target were held out" in text.lower()) == (fold.test == is_target).all()
    assert (f"{fold_count}-fold" in text) == (fold_count > 1)
    assert ("in a source stayed in training" in text) == (not masks_source_labels)
    assert ("in a source were hidden too" in text) == masks_source_labels
    assert ("sources alone" in text) == (not fold.train[is_target].any())
    assert ("Gaussian noise" in text) == ("null_accuracy" in run.metrics)

    pattern = r"over (\d+) random inner splits, with about (\d+)% of the (\w+)"
    split_count, percentage, domain = re.search(pattern, text).groups()
    validation_mask = fold.inner_test[0]
    assert int(split_count) == len(fold.inner_test)
    assert (domain == "target") == is_target[validation_mask].all()
    domain_mask = fold.train & (is_target == (domain == "target"))
    assert int(percentage) == pytest.approx(100 * validation_mask.sum() / domain_mask.sum(), abs=5)


def test_unused_procedures_are_not_mentioned():
    text = build_paragraph(InMemoryRun(make_data(subjects=1, experiments="A"), task="A", folds="all"))
    for phrase in (
        "we evaluated svm",
        "leave-one-run-out",
        "fixed C at 1",
        "No parameter was searched",
        "held-out run",
    ):
        assert phrase in text
    assert not re.search("inner split|t-test|Holm|ermutation|source|subject|repeat|baseline", text)


def test_differing_variants_are_named():
    data = make_data()
    grid = {"C": [1, 10]}
    runs = [
        InMemoryRun(data, "center+svm", permutations=2),
        InMemoryRun(data, set=grid, search="tpe", trials=2, preprocess="zscore", zscore_by="subject"),
        InMemoryRun(data, "svm-t", set=grid),
        InMemoryRun(data, "svm-t", "B->A", set=grid),
    ]
    text = build_paragraph(*runs)
    tpe_variant = "svm (C=1,10 search=tpe trials=2 preprocess=zscore zscore_by=subject)"
    assert runs[1].tables["trials"].groupby("fold").size().eq(2).all()
    for phrase in (
        f"For {tpe_variant}, features were standardised within each subject",
        f"For {tpe_variant}, a tree-structured Parzen estimator with 2 trials chose",
        "For svm-t (C=1,10), a grid search chose",
        "For svm-t (C=1,10), training used only the labels of the target's remaining subjects.",
        "For center+svm (C=1), no parameter was searched.",
        "For center+svm (C=1), a permutation test repeated the cross-validation for 2 shuffles",
        "We ran center+svm (C=1) only on A->B.",
        "over the 3 pairs",
    ):
        assert phrase in text


def test_reduced_fold_count_and_confound_are_mentioned():
    data = make_data(subjects=6, experiments="A", cell=lambda _, subject: [subject % 2] * 2, effect=0)
    age = data.samples["label"].astype(int) * 20 + np.arange(12) // 2
    run = InMemoryRun(replace(data, samples=data.samples.assign(age=age), covariates={"age": "continuous"}), task="A")
    fold_count = len(run.design.fold_generator)
    text = build_paragraph(run)
    assert fold_count < 5
    assert f"by {fold_count}-fold" in text
    assert "from experiment and age" in text
