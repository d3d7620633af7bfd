"""Discovery of runs in the directory layouts that BIDS allows and fMRIPrep writes."""

import pytest

from tests.io.bids_files import EVENTS, add_run
from tlbench import LoadOptions
from tlbench.io.bids.layout import find_runs
from tlbench.io.bids.samples import describe_maps


@pytest.mark.parametrize(
    ("versions", "settings", "expected_version"),
    [
        (["_rec-moco", "_rec-raw"], {}, "_rec-moco"),
        (["_rec-moco", "_rec-raw"], {"rec": "raw"}, "_rec-raw"),
        (["_echo-1", "_echo-2", ""], {}, ""),
        (["_echo-10", "_echo-2"], {}, "_echo-2"),
        (["_part-imag", "_part-mag", "_part-phase"], {}, "_part-mag"),
    ],
)
def test_one_version_of_each_scan_is_selected(bids_root, caplog, versions, settings, expected_version):
    bold_paths = {
        (run, version): add_run(bids_root, f"sub-1_task-x_run-{run}", version=version)
        for run in "12"
        for version in versions
    }
    samples, models = describe_maps(bids_root, LoadOptions(bids=settings))
    assert samples["run"].tolist() == list("1122")
    assert [model.run.bold_path for model in models] == [bold_paths[run, expected_version] for run in "12"]
    assert "other versions of a scan" in caplog.text


def test_nearest_sidecar_applies_only_within_its_directory(bids_root):
    for subject in "12":
        add_run(bids_root, f"sub-{subject}_task-x_acq-fast_run-1")
    (bids_root / "task-x_acq-fast_run-1_bold.json").write_text('{"RepetitionTime": 3}')
    (bids_root / "sub-1/task-x_bold.json").write_text('{"RepetitionTime": 1}')
    assert [run.sidecar["RepetitionTime"] for run in find_runs(bids_root, {})] == [1, 3]


def test_task_entities_are_compared_as_text(bids_root):
    add_run(bids_root, "sub-1_task-a01")
    add_run(bids_root, "sub-1_task-A1", EVENTS.replace("\ta\n", "\tc\n"))
    labels = describe_maps(bids_root, LoadOptions())[0].groupby("experiment")["label"].sum()
    assert labels.to_dict() == {"a01": "ab", "A1": "bc"}
