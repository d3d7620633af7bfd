"""The report's descriptions of the data."""

from dataclasses import replace
from pathlib import Path

import tlbench
from tests.helpers import make_data
from tests.reporting.in_memory_runs import InMemoryRun, build_comparison, get_row_texts
from tlbench.io.convert import save_dataset
from tlbench.reporting.data_tables import DataTables
from tlbench.tracking.run_layout import decode_metadata, encode_descriptions, encode_params


def test_tables_count_samples_and_subjects():
    data = make_data(experiments=("01", "02"), cell=lambda name, subject: "aabb" if name == "02" or subject < 7 else "")
    run = InMemoryRun(replace(data, credit="Ours.", experiment_descriptions={"01": "Words"}), task="01->02")
    tables = DataTables(build_comparison(run))
    assert tables.build_paragraphs()[-1] == "Source: Ours."
    assert [list(row.values()) for row in get_row_texts(tables.build_experiment_section())] == [
        ["01", "Words", "a (14), b (14)", "7", "28"],
        ["02", "", "a (20), b (20)", "10", "40"],
    ]
    (task_row,) = get_row_texts(tables.build_task_section())
    assert list(task_row.values()) == ["01->02", "01", "02", "a against b", "28", "40", "7", "50.0"]

    del run.tables["design"]
    section = DataTables(build_comparison(run)).build_experiment_section()
    assert [row["samples"] for row in get_row_texts(section)] == ["?", "40"]


def test_descriptions_survive_conversion_and_leave_fingerprint_unchanged(tmp_path):
    data = tlbench.load_dataset(Path(__file__).parents[2] / "datasets/example.toml")
    reloaded = tlbench.load_dataset(save_dataset(data, tmp_path / "example.npz")[0])
    assert reloaded.credit == "Simulated for tlbench."
    assert reloaded.experiment_descriptions["words"] == "Reading names"
    assert replace(data, description="", experiment_descriptions={}).fingerprint() == data.fingerprint()


def test_long_descriptions_fit_in_tags():
    long_text = '"quoted" ' * 2000
    descriptions = {"A": long_text, "B": long_text}
    metadata = InMemoryRun(make_data()).metadata
    metadata = replace(metadata, data_description=long_text, experiment_descriptions=descriptions)
    tags = encode_descriptions(metadata)
    assert max(map(len, tags.values())) <= 8000
    assert list(decode_metadata(encode_params(metadata), tags).experiment_descriptions) == ["A", "B"]
