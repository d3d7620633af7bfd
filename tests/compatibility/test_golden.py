"""Every method, protocol and workflow reproduces its golden result."""

import pytest

from tests.compatibility.golden import CASES, load_golden_results

GOLDEN_RESULTS = load_golden_results()


def make_approx(value):
    return pytest.approx(value, rel=1e-6, abs=1e-7, nan_ok=True) if isinstance(value, float) else value


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_result_matches_golden(working_directory, name):
    actual = CASES[name]()
    for key, expected in GOLDEN_RESULTS[name].items():
        assert actual[key] == [make_approx(value) for value in expected], key
