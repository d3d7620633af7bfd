"""`sources`, and learning curves that start without target labels."""

import json
from dataclasses import replace

import numpy as np
import pytest

import tlbench
from tests.helpers import REGISTRY, evaluate_sweep, make_data, plan_sweep, save_npz
from tlbench import InputError
from tlbench.config import EvaluationSettings
from tlbench.evaluation.planning import plan_sweeps
from tlbench.workflows.experiment import resolve_methods

FAST_OPTIONS = {"repeats": 1, "set": {"C": 1}, "workers": 0}


def assign_columns(data, **columns):
    return replace(data, samples=data.samples.assign(**columns))


def make_heterogeneous_sources():
    """Simulate sources: A has the target's subjects, C other, unbalanced ones, and D a class that the target lacks."""
    cells = {"A": (0, 1), "B": (0, 1), "D": (0, 1, 2)}
    data = make_data(experiments="ABCD", cell=lambda name, subject: cells.get(name, (0, 1, 1, 1)[: 2 + subject % 3]))
    return assign_columns(data, study=np.where(data.samples["experiment"] == "C", "other", "same"))


def test_all_source_sets_share_target_folds_and_inner_splits():
    def get_target_folds(task, **settings):
        design = plan_sweep(make_heterogeneous_sources(), "svm", task, repeats=2, **settings).design
        folds = [
            design.fold_generator.build_fold(design.y, i).take(design.is_target)
            for i in range(len(design.fold_generator))
        ]
        return design.protocol.name, [[mask.tolist() for mask in fold] for fold in folds]

    all_source_folds = get_target_folds("A&C&D->B")
    assert get_target_folds("B->B") != all_source_folds
    for task in ("B->B", "A->B", "C->B", "D->B", "A&C&D->B"):
        assert get_target_folds(task, folds_of="A&C&D->B") == all_source_folds


def test_source_leaking_condition_order_forces_new_subject_protocol(working_directory):
    """A has each subject's class order from B, and C the reverse, so the two cancel when pooled."""
    data = make_data(experiments="ABC", cell=lambda name, subject: (0, 1) if subject % 2 == (name == "C") else (1, 0))
    assert [plan_sweep(data, task=task).design.protocol.name for task in ("A->B", "A&C->B")] == [
        "new-subject",
        "subject",
    ]
    result = tlbench.sources(data, "svm", "B", **FAST_OPTIONS)
    assert result.protocol == "new-subject"
    assert all("without the held-out subjects" in text for text in result.table["trained_on"][1:])


@pytest.mark.slow
def test_harmful_source_is_reported(cli, working_directory):
    data = make_data(subjects=30, experiments="ABCD", cell=(0, 1), effect=0.25, offsets=0, features=40)
    label = data.samples["label"]
    experiment = data.samples["experiment"]
    label = label.mask(experiment == "C", label.map({"0": "1", "1": "0"})).mask(experiment == "D", "other " + label)
    save_npz(working_directory / "toy.npz", assign_columns(data, label=label))
    options = "--dataset toy.npz --method svm --target B --set C=1 --repeats 1 --workers 0 --json"
    rows = {row["sources"]: row for row in json.loads(cli("sources", *options.split()).stdout)["rows"]}
    assert list(rows) == ["(none)", "A", "C", "(all)"]
    assert rows["C"]["verdict"] == "harms" != rows["A"]["verdict"]
    assert rows["C"]["difference"] == pytest.approx(rows["C"]["accuracy"] - rows["(none)"]["accuracy"])
    with pytest.raises(InputError, match="no finished sweep"):
        tlbench.compare()


@pytest.mark.parametrize(
    ("method", "target", "options", "message"),
    [
        ("svm-t", "B", {}, "ignores the sources"),
        ("svm", "Z", {}, "experiment 'Z'"),
        ("svm", "B", {"source": "B"}, "cannot be a source"),
        ("svm", "B", {"protocol": "cross"}, "needs labels"),
    ],
)
def test_invalid_arguments_are_reported(method, target, options, message):
    with pytest.raises(InputError, match=message):
        tlbench.sources(make_data(), method, target, **options)


def test_size_zero_keeps_test_folds_and_uses_no_target_label():
    unlabelled, labelled = (plan_sweep(make_data(), target_groups=size).design for size in (0, None))
    for index in range(5):
        fold = unlabelled.fold_generator.build_fold(unlabelled.y, index)
        assert (fold.test == labelled.fold_generator.build_fold(labelled.y, index).test).all()
        assert (fold.train == ~unlabelled.is_target).all()
        assert fold.inner_test.any() and not fold.inner_test[:, unlabelled.is_target].any()
    data = make_data()
    is_target = data.samples["experiment"] == "B"
    swapped = assign_columns(data, label=data.samples["label"].mask(is_target, data.samples["label"].to_numpy()[::-1]))
    first, second = (evaluate_sweep(dataset, "svm", target_groups=0).metrics["accuracy"] for dataset in (data, swapped))
    assert first == pytest.approx(1 - second) and first > 0.8


def test_learning_curve_omits_target_only_method_at_size_zero(working_directory):
    table = tlbench.learning_curve(make_data(), "svm", "A->B", sizes=[0, 4], **FAST_OPTIONS).table
    assert table.iloc[:, 1:3].to_numpy().tolist() == [["svm", 0], ["svm", 4], ["svm-t", 4]]
    assert table["trained_on"][0] == "trained on A, with no label of B"


def test_all_source_sets_share_reference_studies():
    data = make_data(experiments="ABC")
    reference = make_data(1, experiments="ACR")
    settings = EvaluationSettings(repeats=1, folds_of="A&C->B")
    sweeps = plan_sweeps(
        data, resolve_methods("whiten+svm", REGISTRY), ["B->B", "A->B"], {}, settings, reference_data=reference
    )
    assert [sweep.design.reference_studies for sweep in sweeps] == [("R",), ("R",)]
