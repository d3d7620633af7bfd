"""Reading of BIDS events files."""

from tlbench.io.bids.events import read_events


def test_placeholder_events_are_dropped(tmp_path):
    rows = [
        "onset\tduration\ttrial_type",
        "0\t0\tnever",
        "0\tn/a\tn/a",
        "0\t0\timpulse",
        "4\t0\timpulse",
        "0\t1\tgo",
        "0\t0\tgo",
    ]
    (tmp_path / "events.tsv").write_text("\n".join(rows))
    assert read_events(tmp_path / "events.tsv")["trial_type"].tolist() == ["impulse", "impulse", "go"]
