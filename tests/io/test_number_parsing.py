"""Decimal marks, thousands separators and minus signs in tables."""

import pytest
from numpy.testing import assert_allclose

from tlbench import InputError


@pytest.mark.parametrize("column_count", [2, 600])
def test_comma_among_decimal_points_raises_in_narrow_and_wide_tables(load_content, column_count):
    header = ";".join(["label", *(f"v{j}" for j in range(column_count + 1))])
    rows = [";".join([label, count, *["0.125"] * column_count]) for label, count in (("a", "1,500"), ("b", "2,250"))]
    with pytest.raises(InputError, match="row 2, column 'v0': '1,500' has a comma, but the numbers also use points"):
        load_content("\n".join([header, *rows]))


@pytest.mark.parametrize("first, second", [("0,5", "0.25"), ("0,5", "1,234.5")])
def test_mixed_decimal_marks_raise_within_and_across_columns(load_content, first, second):
    for rows in (f"a;{first};1\nb;{second};2\n", f"a;{first};{second}\nb;{first};{second}\n"):
        with pytest.raises(InputError, match="'0,5' has a comma, but the numbers also use points"):
            load_content("label;v1;v2\n" + rows)


def test_only_feature_columns_disambiguate_commas(load_content):
    assert load_content("label\tv1\tv2\na\t0,5\t1,500\nb\t0,25\t2,250\n").X.tolist() == [[0.5, 1.5], [0.25, 2.25]]
    with pytest.raises(InputError, match="decimal comma or a thousands separator"):
        load_content("label\tage\tv1\tv2\na\t20,5\t1\t1,500\nb\t31,5\t7\t2,250\n")


@pytest.mark.parametrize("decimal_mark", ".,")
def test_unicode_minus_does_not_turn_decimals_into_thousands(load_content, decimal_mark):
    data = load_content("label;v1;v2\na;−2.325;0.5\nb;1.304;−0.25\n".replace(".", decimal_mark))
    assert_allclose(data.X, [[-2.325, 0.5], [1.304, -0.25]], rtol=1e-6)
