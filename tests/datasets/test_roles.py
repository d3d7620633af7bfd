"""Ids and duplicates of the label never become features, and the options that an ambiguity error suggests work."""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlbench import Dataset, InputError, load_dataset
from tlbench.cli.listing import InspectOptions, inspect_dataset
from tlbench.datasets.loader import LoadOptions
from tlbench.plugins.loading import apply_read_options

REGIONS = ["insula", "putamen", "3rd-Ventricle", "4th-Ventricle", "5th-Ventricle"]
SUBJECT = np.arange(40) // 4
LABEL = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 5)) + 8 * np.outer(LABEL, [1, 0, 0, 0, 0])
CLEAN_TABLE = pd.DataFrame(X, columns=REGIONS).assign(subject=SUBJECT, label=LABEL)


def load_with_suggested_options(path):
    """Return the dataset under each set of options that the ambiguity error for `path` suggests."""
    with pytest.raises(InputError) as exception_info:
        load_dataset(path)
    datasets = []
    for line in str(exception_info.value).splitlines()[1:]:
        arguments = shlex.split(line[line.index("--") :])
        options = {}
        for option, value in zip(arguments[::2], arguments[1::2]):
            options.setdefault(option[2:], []).append(value)
        datasets.append(load_dataset(path, **options))
    return datasets


def save_table(frame, path):
    if path.suffix == ".npz":
        design_columns = frame.columns.intersection(["subject", "label", "groups", "diagnosis"])
        columns = {name: np.array(frame[name].tolist()) for name in design_columns}
        np.savez(path, X=frame.drop(columns=design_columns).to_numpy(float), **columns)
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", ["t.csv.gz", "t.npz"])
@pytest.mark.parametrize(
    ("frame", "shapes"),
    [
        (CLEAN_TABLE.assign(DX=2 - LABEL), [(40, 5), (40, 6)]),
        (CLEAN_TABLE.rename(columns={"subject": "groups"}), [(40, 5), (40, 5)]),
        (CLEAN_TABLE.rename(columns={"label": "diagnosis"}), [(40, 5)]),
        (CLEAN_TABLE.assign(subject=np.where(SUBJECT < 2, "n/a", SUBJECT.astype(str))), [(32, 5), (40, 5)]),
        (CLEAN_TABLE.assign(label=np.where(SUBJECT < 2, "nan", LABEL.astype(str))), [(40, 5), (40, 5)]),
        (CLEAN_TABLE.assign(label=np.where(SUBJECT < 2, -1, LABEL)), [(40, 5), (40, 5)]),
        (CLEAN_TABLE.assign(putamen=np.where(SUBJECT == 3, -9999, X[:, 1])), [(36, 5), (40, 4), (40, 5)]),
    ],
)
def test_each_suggested_option_resolves_the_ambiguity(tmp_path, name, frame, shapes):
    assert [data.X.shape for data in load_with_suggested_options(save_table(frame, tmp_path / name))] == shapes


def test_atlas_table_loads_without_options_and_drops_index_column_and_mean_row(tmp_path):
    frame = CLEAN_TABLE.assign(label=2 * LABEL - 1, X=np.arange(40) * 3 // 2)
    path = save_table(
        pd.concat([frame, pd.DataFrame([{**frame.mean(), "subject": "Mean", "label": ""}])]), tmp_path / "t.csv"
    )
    np.testing.assert_array_equal(load_dataset(path).X, X)


def test_long_table_is_pivoted(tmp_path):
    long_table = CLEAN_TABLE.assign(run=np.arange(40) // 2 % 2).melt(["subject", "label", "run"], var_name="roi")
    np.testing.assert_array_equal(load_with_suggested_options(save_table(long_table, tmp_path / "t.csv"))[0].X, X)


@settings(max_examples=15)
@given(
    st.from_regex(r"q[a-z]{2,6}", fullmatch=True),
    st.permutations(range(7)),
    st.lists(st.integers(-50, 5000), min_size=10, max_size=10, unique=True),
    st.booleans(),
)
@pytest.mark.slow
def test_metadata_column_is_detected_under_any_name_order_and_coding(tmp_path_factory, name, order, codes, is_subject):
    frame = CLEAN_TABLE.drop(columns="subject").assign(**{name: np.array(codes)[SUBJECT if is_subject else LABEL]})
    frame = frame.iloc[np.random.default_rng(order).permutation(40), order]
    data = load_with_suggested_options(save_table(frame, tmp_path_factory.mktemp("t") / "t.csv"))[0]
    assert sorted(data.feature_names) == sorted(REGIONS)
    assert ("subject" in data.samples) == is_subject


def test_in_memory_dataset_errors_suggest_with_options_calls():
    data = Dataset(np.column_stack([X, np.arange(40)]), {"label": LABEL, "groups": SUBJECT})
    with pytest.raises(InputError, match="subject=groups") as subject_error:
        apply_read_options(data, LoadOptions())
    with pytest.raises(InputError, match="numbers the rows") as index_error:
        eval(str(subject_error.value).splitlines()[1].partition(": ")[2])
    resolved_data = apply_read_options(eval(str(index_error.value).splitlines()[1].partition(": ")[2]), LoadOptions())
    assert (resolved_data.X.shape, resolved_data.samples["subject"].nunique()) == ((40, 5), 10)


def test_inspect_shows_shared_subjects_and_every_column(tmp_path, capsys):
    ids = [f"sub-0{i}" if i < 5 else str(i - 3) for i in SUBJECT]
    frame = CLEAN_TABLE.assign(subject=ids, experiment=np.where(SUBJECT < 5, "A", "B"), site="north", note="ok")
    inspect_dataset(InspectOptions(), [str(save_table(frame, tmp_path / "t.csv"))])
    output = " ".join(capsys.readouterr().out.split())
    for part in ("A 5 3 B 3 5", "Site: site", "Left out (holds text): note", ", ".join(REGIONS)):
        assert part in output


def test_wide_table_preserves_precision_and_id_spelling(tmp_path):
    wide_matrix = np.random.default_rng(0).normal(size=(4, 600))
    frame = pd.DataFrame(wide_matrix).add_prefix("v").assign(subject=["007", "007", "008", "008"], label=list("abab"))
    data = load_dataset(save_table(frame, tmp_path / "t.csv"))
    np.testing.assert_array_equal(data.X, wide_matrix)
    assert data.samples["subject"][0] == "007"
    frame["v9"] = [0.12345, "NA", 1, 2]
    assert [data.X.shape for data in load_with_suggested_options(save_table(frame, tmp_path / "t.csv"))] == [
        (4, 599),
        (3, 600),
    ]
