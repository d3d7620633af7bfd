"""The SVG figures that each sweep stores."""

from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

from tlbench.tracking.run_figures import render_folds_svg, render_search_svg


@pytest.fixture
def folds():
    table = pd.DataFrame({"repeat": np.repeat([0, 1], 5), "fold": np.tile(range(5), 2)})
    return table.assign(accuracy=np.linspace(0.4, 1, 10), n_test=8, param_C=1.0, param_kernel="rbf")


@pytest.fixture
def trials(folds):
    grid = pd.DataFrame({"param_C": [0.1, 1.0, 10.0, 1.0], "param_kernel": ["rbf", "rbf", "rbf", r"$\linear$"]})
    return folds[["repeat", "fold"]].merge(grid, how="cross").assign(inner_score=np.linspace(0.5, 0.9, 40))


def count_markers(svg, group_id):
    return len(ElementTree.fromstring(svg).findall(f".//*[@id='{group_id}']//{{*}}use"))


def read_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_folds_figure_has_marker_per_fold_and_repeat(folds):
    svg = render_folds_svg("svm A->B on toy", folds, 0.5)
    assert count_markers(svg, "points-0") == 10
    assert count_markers(svg, "highlights-0") == 2


def test_search_figure_highlights_chosen_value_per_fold(folds, trials):
    svg = render_search_svg("svm A->B on toy", folds, trials, 0.5)
    assert [count_markers(svg, f"points-{index}") for index in (0, 1)] == [20, 10]
    assert [count_markers(svg, f"highlights-{index}") for index in (0, 1)] == [10, 10]


def test_search_figure_is_omitted_without_searched_parameter(folds, trials):
    assert render_search_svg("svm", folds, trials.assign(param_C=1.0, param_kernel="rbf"), 0.5) is None
    assert render_search_svg("svm", folds, pd.DataFrame(), 0.5) is None


@pytest.mark.filterwarnings("error")
def test_user_text_is_literal_under_any_rc_params(folds, trials):
    with matplotlib.rc_context({"text.usetex": True, "figure.autolayout": True}):
        texts = read_texts(render_search_svg(r"$\bad$ <b>&_ on 脑 $x^2$", folds, trials, 0.5))
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert {r"$\bad$ <b>&_", "脑 $x^2$", r"$\linear$"} <= set(texts)


@pytest.mark.parametrize("score", [0.0, 0.5, 1.0])
def test_constant_scores_get_two_ticks_or_more(folds, score):
    texts = read_texts(render_folds_svg("svm", folds.assign(accuracy=score), 0.5))
    assert sum(text.endswith("%") for text in texts) >= 2
