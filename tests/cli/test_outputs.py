"""No command replaces a file that tlbench did not write."""

import pytest

from tests.helpers import make_data, save_npz

pytestmark = pytest.mark.slow

TOY_OPTIONS = "--dataset toy.npz --method svm --task A->B"
COMMANDS = {
    "table.csv": "compare --output table.csv",
    "report.html": "report",
    "figures/1-toy_npz-tasks.svg": "report --figures figures --figure-format svg",
    "sensitivity.png": f"sensitivity {TOY_OPTIONS} --parameter C --values 1 --repeats 1",
    "learning-curve.png": f"learning-curve {TOY_OPTIONS} --set C=1 --sizes 4 --repeats 1",
    "model.tlbench": f"fit {TOY_OPTIONS} --set C=1",
    "model_weights.csv": f"fit {TOY_OPTIONS} --set C=1",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_only_user_modified_file_requires_overwrite(cli, working_directory, name):
    save_npz(working_directory / "toy.npz", make_data())
    cli("sweep", *TOY_OPTIONS.split(), "--set=C=1", "--repeats=1")
    arguments = COMMANDS[name].split()
    path = working_directory / name
    cli(*arguments)
    cli(*arguments)
    path.write_text("my notes")
    assert f"{name} exists" in cli(*arguments, expect=2).stderr
    assert path.read_text() == "my notes"
    cli(*arguments, "--overwrite")
    assert path.read_bytes() != b"my notes"


def test_command_does_not_replace_or_delete_output_of_another(cli, working_directory):
    save_npz(working_directory / "toy.npz", make_data())
    cli("sweep", *TOY_OPTIONS.split(), "--set=C=1", "--repeats=1")
    cli("convert", "toy.npz", "copy.npz")
    cli("compare", "--format=csv", "--output=copy.npz", expect=2)
    cli("fit", *TOY_OPTIONS.split(), "--set=C=1")
    cli("compare", "--output=model_weights.csv", expect=2)
    (working_directory / "model.png").write_text("my figure")
    cli("fit", *TOY_OPTIONS.replace("svm", "knn").split(), "--overwrite")
    assert (working_directory / "model.png").exists()
    assert not (working_directory / "model_weights.csv").exists()
