"""Tables of features, in the dialects that spreadsheets and other programs save."""

import io
import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tlbench import InputError, load_dataset

CLEAN_CSV = "label,experiment,subject,v1,v2\nNA,A,01,0.5,-1.25\nbär,A,01,1500,2\nNA,B,02,0.125,3.5\nbär,B,02,4,0.001\n"
SEMICOLON_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


def assert_equals_clean_table(data):
    assert_array_equal(data.X, [[0.5, -1.25], [1500, 2], [0.125, 3.5], [4, 0.001]])
    assert data.samples["label"].tolist() == ["NA", "bär"] * 2
    assert data.samples["experiment"].tolist() == list("AABB")
    assert data.samples["subject"].astype(int).tolist() == [1, 1, 2, 2]
    assert data.samples["subject"].nunique() == 2


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        SEMICOLON_CSV,
        "sep=;\n" + SEMICOLON_CSV,
        SEMICOLON_CSV.encode("cp1252"),
        CLEAN_CSV.replace(",", "\t").replace(".", ",").encode("utf-16"),
        CLEAN_CSV.replace(",", "  "),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("label,experiment,subject", "Label,EXPERIMENT,Participant ID"),
        "Study of bears, run 2,,,\nLabel\n\n" + CLEAN_CSV,
        CLEAN_CSV.replace("\n", "\n,,,,\n\n"),
        CLEAN_CSV.replace(",", " , ").replace("\n", "\xa0\n"),
        CLEAN_CSV.replace("\n", ",,\n"),
        CLEAN_CSV.replace("bär,A,01", '"bär","A",1').replace("-", "−"),
        CLEAN_CSV.replace("NA,B", CLEAN_CSV.splitlines()[0] + "\nNA,B"),
    ],
)
def test_csv_dialects_load_identically(load_content, content):
    assert_equals_clean_table(load_content(content))


def test_utf8_is_detected_and_quoted_cell_may_span_lines(load_content):
    data = load_content('label,note,v1,v2\na,"moved,\nredone",−1,2\nb,,3,4\n')
    assert data.X.tolist() == [[-1, 2], [3, 4]]


def test_xlsx_and_parquet_load_like_csv(load_content, tmp_path):
    data = load_content(CLEAN_CSV)
    frame = data.samples.assign(subject=[1, 1, 2, 2], v1=data.X[:, 0], v2=data.X[:, 1])
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"notes": ["none"]}).to_excel(workbook, sheet_name="About")
        frame.to_excel(workbook, sheet_name="Samples", startrow=3, startcol=1)
    for name in ("t.parquet", "t.xlsx"):
        assert_equals_clean_table(load_dataset(tmp_path / name))
        assert load_dataset(tmp_path / name).fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        (CLEAN_CSV.replace("label", "stimulus"), "no 'label' column"),
        (CLEAN_CSV.splitlines()[0], "no rows"),
        (CLEAN_CSV.replace("1500", ""), "row 3, column 'v1': '' is not a finite number"),
        (CLEAN_CSV.replace("1500", "NaN"), "row 3, column 'v1'"),
        (CLEAN_CSV.replace("1500", "1,500"), "row 3 has more cells"),
        (CLEAN_CSV.replace("1500", '"1,500"'), "one decimal mark"),
        ('label,v1,v2\na,"1,500",2\nb,3,4\n', "decimal comma or a thousands separator"),
        (CLEAN_CSV.replace("NA,B", '"NA,B'), "row 4 has a quote that is not closed"),
        (CLEAN_CSV.replace("bär,B", "Bär,B"), "'Bär', and an earlier row 'bär'"),
        (CLEAN_CSV.replace("A,01,1500", "A,,1500"), "row 3 has no subject"),
        (CLEAN_CSV.replace("v2", "V1"), "two columns named 'v1'"),
        ("label,height,v1,v2\na,170,1,2\nb,180,3,4\n", "is height a feature"),
    ],
)
def test_invalid_or_ambiguous_table_raises_with_cause(load_content, content, message):
    with pytest.raises(InputError, match=message):
        load_content(content)


def test_parquet_list_column_is_excluded_as_text(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN_CSV), keep_default_na=False).assign(peak=[[1, 2, 3]] * 4)
    frame.to_parquet(tmp_path / "t.parquet")
    data = load_dataset(tmp_path / "t.parquet")
    assert_equals_clean_table(data)
    assert data.left_out == {"peak": "holds text"}


def test_label_named_count_is_kept_above_total_row(load_content):
    data = load_content("label,v1,v2\n" + "count,0.5,1.5\nrest,2.5,0.25\n" * 3 + "Total,9,5.25\n")
    assert data.samples["label"].tolist() == ["count", "rest"] * 3


def test_id_age_and_index_columns_are_not_features(load_content, caplog):
    rows = "".join(f"{i},{7 * i},{30 - i},{i + 1},{'ab'[i % 2]},{i / 2},{i / 4}\n" for i in range(4))
    with caplog.at_level(logging.INFO):
        data = load_content(",ScanID,Age (years),n,label,insula,amygdala\n" + rows)
    assert data.feature_names == ["insula", "amygdala"]
    assert "not used as features: column1, ScanID, Age (years), n." in caplog.text
    assert load_content(",ScanID,age,n,label,insula,amygdala\n" + rows, features=["a*"]).feature_names == [
        "age",
        "amygdala",
    ]


@pytest.mark.parametrize("separator", ";\t")
def test_unlabelled_mean_row_is_dropped_with_decimal_commas(load_content, separator):
    X = np.random.default_rng(0).normal(size=(8, 3)).round(4)
    frame = pd.DataFrame(np.vstack([X, X.mean(axis=0)]), columns=["v1", "v2", "v3"]).assign(label=[*"ab" * 4, ""])
    assert_allclose(load_content(frame.to_csv(sep=separator, decimal=",", index=False)).X, X, rtol=1e-6)
