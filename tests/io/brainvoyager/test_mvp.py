"""Reading of .mvp files."""

import pytest

from tlbench import InputError

CLEAN_MVP = "FileVersion: 1\nNrOfExemplars: 2\nNrOfFeatures: 2\n+1 0.5 1.25\n-1 2 -0.75\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_MVP,
        "\ufeffMy patterns\n" + CLEAN_MVP.lower().replace("\n", " \r\n\r\n"),
        CLEAN_MVP.replace(" ", " \xa0"),
        CLEAN_MVP.replace(" ", ";").replace(".", ","),
        CLEAN_MVP.replace(" ", "\t").replace(".", ","),
        CLEAN_MVP.replace(" ", ","),
    ],
)
def test_mvp_dialects_load_identically(load_content, content):
    data = load_content(content, "a.mvp")
    assert (data.X.tolist(), data.samples["label"].tolist()) == ([[0.5, 1.25], [2, -0.75]], ["1", "-1"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN_MVP.replace("Exemplars: 2", "Exemplars: 3"), r"a\.mvp has 2 rows, but NrOfExemplars is 3"),
        (CLEAN_MVP.replace(" -0.75", ""), "line 5 has 1 features after its label, but NrOfFeatures is 2"),
        (CLEAN_MVP.replace("1.25", "x"), "line 4: 'x' is not"),
        (CLEAN_MVP.replace("+1", "0.3"), "not a class number"),
        ("1 2 3", "NrOfExemplars"),
    ],
)
def test_invalid_mvp_raises_with_cause(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content, "a.mvp")
