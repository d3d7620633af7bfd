"""Errors for files that tlbench does not read."""

import pytest

from tests.io.bids_files import add_run
from tlbench import InputError, load_dataset


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("study.sav", b"", "SPSS file.*CSV"),
        ("IM0001", bytes(128) + b"DICM", "DICOM file.*dcm2niix"),
        ("maps.xyz", b"", "suffix .xyz.*--plugin"),
        ("design.mat", b"/NumWaves 2\n", "not a readable MATLAB file"),
    ],
)
def test_unsupported_file_error_names_format_and_fix(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / name)


@pytest.mark.parametrize("pattern", ["*bold.nii.gz", "*events.tsv", "bold.json"])
@pytest.mark.parametrize("is_symlink", [True, False])
def test_unfetched_datalad_file_is_named(bids_root, pattern, is_symlink):
    add_run(bids_root, "sub-1_task-x")
    (file,) = bids_root.rglob(pattern)
    file.unlink()
    if is_symlink:
        file.symlink_to(".git/annex/objects/MD5E-s1")
    else:
        file.write_text("/annex/objects/MD5E-s1\n")
    with pytest.raises(InputError, match=f"{file.name} .* unfetched"):
        load_dataset(bids_root)
