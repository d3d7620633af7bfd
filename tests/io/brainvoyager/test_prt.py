"""Reading of real protocol files."""

import bvbabel
import pytest

from tlbench.io.brainvoyager.prt import read_prt


@pytest.mark.parametrize(
    ("name", "first_interval"),
    [
        ("", (0, 16)),
        ("_v2_msec", (40.016, 1.984)),
        ("_v3_msec_parametric_weights", (34.008, 2.001)),
        ("_v3_tabs", (6, 16)),
        ("_v3_vols", (6, 16)),
    ],
)
def test_real_protocols_match_bvbabel(real_data, name, first_interval):
    path = real_data / f"brainvoyager/sub-test05{name}.prt"
    events = read_prt(path, 2.0)
    assert (events["onset"][0], events["duration"][0]) == pytest.approx(first_interval)
    conditions = bvbabel.prt.read_prt(path)[1]
    assert events["trial_type"].tolist() == [
        condition["NameOfCondition"] for condition in conditions for _ in condition["Time start"]
    ]
    assert list(events.get("weight", [])) == [
        weight for condition in conditions for weight in condition.get("Parametric weight", [])
    ]
