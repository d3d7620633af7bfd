"""Reading of design matrices as confounds."""

from tlbench.io.brainvoyager.sdm import read_sdm


def test_adjacent_fixed_width_columns_are_split(tmp_path):
    header = "FileVersion: 1\nNrOfPredictors: 4\nNrOfDataPoints: 2\nIncludesConstant: 1\nFirstConfoundPredictor: 2\n"
    (tmp_path / "m.sdm").write_text(header + '\n1 2 3\n"a" "x" "y" "Constant"\n0 0.5-1e-3 1\n1 2 3 1\n')
    assert read_sdm(tmp_path / "m.sdm", 2).to_numpy().tolist() == [[0.5, -0.001], [2, 3]]
