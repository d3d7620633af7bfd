"""The sample table of a BIDS directory with simulated runs."""

import pytest

from tests.io.bids_files import EVENTS, add_run
from tlbench import InputError, LoadOptions, load_dataset
from tlbench.io.bids.samples import describe_maps


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (None, "no events file"),
        ("", "no rows"),
        ("onset\tduration\ttrial_type\n", "no rows"),
        ("onset\tduration\n0\t60\n", "no trial_type"),
        ("onset\tduration\ttrial_type\n0\t60\tn/a\n", "none of its events"),
        ("onset\tduration\ttrial_type\n4000\t500\ta\n", "must be in seconds"),
    ],
)
def test_run_without_usable_events_is_skipped_with_warning(bids_root, caplog, events, reason):
    add_run(bids_root, "sub-1_task-x")
    rest_path = add_run(bids_root, "sub-1_task-rest", events)
    assert set(describe_maps(bids_root, LoadOptions())[0]["experiment"]) == {"x"}
    assert reason in caplog.text
    assert rest_path.name in caplog.text


def test_condition_outside_scan_has_no_map(bids_root):
    add_run(
        bids_root, "sub-1_task-x", EVENTS + "-60\t4\tearly\n-15\t1\tfaded\n77.5\t1\tlast\n500\t4\tlate\n-40\t50\tlong\n"
    )
    assert load_dataset(bids_root).samples["label"].tolist() == ["a", "b", "long"]


@pytest.mark.slow
def test_participants_table_provides_site_and_covariates(bids_root):
    for subject in ("01", "02"):
        add_run(bids_root, f"sub-{subject}_task-x")
    (bids_root / "participants.tsv").write_text(
        "participant_id\tage\tsex\tsite\nsub-01\t30.5\tn/a\tNYU\nsub-02\t41\tF\tKKI\n"
    )
    samples = load_dataset(bids_root, covariate=["age"]).samples
    assert samples[["age", "site"]].to_numpy().tolist()[::2] == [[30.5, "NYU"], [41, "KKI"]]
    with pytest.raises(InputError, match="has no sex for subject 01"):
        load_dataset(bids_root, covariate=["sex"])


def test_covariate_requires_participants_table(bids_root):
    add_run(bids_root, "sub-1_task-x")
    with pytest.raises(InputError, match=r"has no participants\.tsv to take age from"):
        load_dataset(bids_root, covariate=["age"])
