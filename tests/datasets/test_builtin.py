"""The simulated and downloaded datasets."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from tests.helpers import compute_accuracy, find_free_port
from tlbench import InputError, load_dataset

MULTI_SOURCE_TASKS = ("B&C->A", "A&C->B", "A&B->C")


def test_simulated_dataset_matches_paper_table_2():
    data = load_dataset("simulated")
    counts = data.samples.groupby(["experiment", "label"]).size().unstack()
    assert counts["positive"].tolist() == counts["negative"].tolist() == [39, 38, 40, 26, 42, 52]
    assert len(data.tasks) == 13
    assert data.simulated
    assert np.array_equal(data.X, load_dataset("simulated").X)
    volume = data.space.unmask_values(data.X[0])[8:18, 10:20, 8:18]
    assert np.corrcoef(volume[1:].ravel(), volume[:-1].ravel())[0, 1] > 0.6
    assert 0.55 < compute_accuracy(data, task="A&B->C", repeats=2) < 0.9


def test_stop_signal_has_documented_subject_counts(real_data):
    subject_counts = load_dataset("stop-signal").samples.groupby("experiment")["subject"].nunique()
    assert subject_counts.to_dict() == {"A": 20, "B": 19, "C": 20, "D": 12, "G": 14, "H": 21}


@pytest.mark.slow
def test_method_ranking_on_stop_vs_go(real_data):
    data = load_dataset("stop-vs-go")
    svm, disvm, centered = (
        np.mean([compute_accuracy(data, method, task, repeats=3, inner_splits=20) for task in MULTI_SOURCE_TASKS])
        for method in ("svm", "disvm", "centered-svm")
    )
    assert svm + 0.15 < disvm < centered
    assert (svm, disvm, centered) == pytest.approx((0.61, 0.86, 0.91), abs=0.05)


def test_paper_grid_search_on_unscaled_features(real_data):
    options = {"preprocess": "none", "set": {"lam": "1,100,10,0.1,0.01"}, "repeats": 2, "inner_splits": 20}
    scores = [compute_accuracy(load_dataset("stop-vs-go"), "disvm", task, **options) for task in MULTI_SOURCE_TASKS]
    assert np.mean(scores) == pytest.approx(0.84, abs=0.05)


@pytest.fixture
def mirror(real_data, tmp_path, monkeypatch):
    """The URL and directory of a loopback server with a copy of the real files. The cache is empty."""
    monkeypatch.setenv("TLBENCH_CACHE", str(tmp_path / "cache"))
    served_directory = shutil.copytree(real_data / "stop-signal", tmp_path / "served", copy_function=shutil.copyfile)
    served_directory.chmod(0o755)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served_directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", served_directory
        server.shutdown()


def test_files_are_downloaded_once(mirror):
    url, served_directory = mirror
    first_data = load_dataset("stop-signal", mirror=url)
    shutil.rmtree(served_directory)
    assert load_dataset("stop-signal", mirror=url).fingerprint() == first_data.fingerprint()


def test_corrupt_download_is_discarded_without_unpickling(mirror, tmp_path):
    url, served_directory = mirror
    (served_directory / "data_ds008.pt").write_bytes(b"not the file")
    with pytest.raises(InputError, match=r"data_ds008\.pt does not match its pinned checksum"):
        load_dataset("stop-signal", mirror=url)
    assert {path.name for path in (tmp_path / "cache/stop-signal").iterdir()} == {"data_ds007.pt", "ds007-1.npz"}


def test_files_placed_as_offline_error_instructs_are_used(mirror, tmp_path):
    unreachable_url = f"http://127.0.0.1:{find_free_port()}"
    with pytest.raises(InputError, match=r"(?s)Put these files in .*cache.stop-signal.*data_ds009\.pt"):
        load_dataset("stop-vs-go", mirror=unreachable_url)
    shutil.copytree(mirror[1], tmp_path / "cache/stop-signal", dirs_exist_ok=True)
    assert load_dataset("stop-vs-go", mirror=unreachable_url).X.shape[1] == 453
