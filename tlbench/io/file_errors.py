"""Error messages for files that are unfetched, or in a format that tlbench does not read."""

from pathlib import Path

from tlbench.exceptions import InputError

_HEADER_BYTES = 348  # The NIfTI signature ends at this offset.
_SAVE_AS_NPZ = "and save X (samples × features), label and subject with numpy.savez"
# Suffixes → the format's name and the suggested fix.
_FORMATS = {
    ".mgz .mgh": ("a FreeSurfer MGH image", "Convert it with mri_convert: a volume to .nii.gz, a surface map to .gii"),
    ".thickness .curv .sulc .area .w": ("a FreeSurfer surface map", "Convert it to .gii with mris_convert -c"),
    ".annot .label": ("a FreeSurfer label file", "Convert it to .label.gii with mris_convert --annot or --label"),
    ".stats": ("a FreeSurfer statistics file", "Gather such files with asegstats2table or aparcstats2table"),
    ".dcm .ima .dicom": ("a DICOM file", "Convert it to NIfTI with dcm2niix"),
    ".par .rec": ("a Philips PAR/REC image", "Convert it to NIfTI with parrec2nii"),
    ".mnc": ("a MINC image", "Convert it to NIfTI with mnc2nii"),
    ".nrrd .nhdr .mha .mhd": ("an ITK image (NRRD or MetaImage)", "Save it as NIfTI with 3D Slicer or SimpleITK"),
    ".mif .mih": ("an MRtrix image", "Convert it to NIfTI with mrconvert"),
    ".dset": ("a SUMA surface dataset", "Convert it to .gii with ConvertDset -o_gii"),
    ".1d": ("an AFNI 1D file", "Save it as CSV, with a header and a label column"),
    ".vmp .vom .vmr .glm .smp .msk": ("a BrainVoyager file", "Export it as NIfTI, or its patterns as .mvp"),
    ".fmr .stc .mtc": ("a BrainVoyager time course", "Create a VTC of the run, and give that with its protocol"),
    ".mdm": ("a BrainVoyager multi-study design", "List its VTCs in a table with path, protocol and subject"),
    ".prt": ("a BrainVoyager protocol", "Give it as --labels, with its VTC as --dataset"),
    ".voi": ("a BrainVoyager file of regions", "Give it as --mask"),
    ".fif .edf .bdf .set .vhdr .eeg": ("an EEG or MEG recording", f"Cut it into epochs with MNE, {_SAVE_AS_NPZ}"),
    ".npy": ("a single NumPy array", f"Load it, {_SAVE_AS_NPZ}"),
    ".pkl .pickle .joblib .pt .pth": ("a Python pickle, which can run code", f"Load it yourself, {_SAVE_AS_NPZ}"),
    ".h5 .hdf5 .hdf .nc .nwb": ("an HDF5 or NetCDF file", f"Read it with h5py or xarray, {_SAVE_AS_NPZ}"),
    ".rds .rdata .rda": ("an R data file", "Save the table with write.csv(table, 'table.csv', row.names = FALSE)"),
    ".sav .zsav": ("an SPSS file", "Save it as CSV"),
    ".dta": ("a Stata file", "Save it as CSV with export delimited"),
    ".sas7bdat .xpt": ("a SAS file", "Save it as CSV with PROC EXPORT"),
    ".xls .xlsb .ods .numbers": ("a spreadsheet in a format other than xlsx", "Save it as .xlsx or CSV"),
    ".feather .arrow": ("an Arrow file", "Save it as Parquet"),
    ".json .jsonl": ("a JSON file", "Save its rows as CSV"),
    ".arff": ("a Weka ARFF file", "Save it as CSV"),
    ".zip .tar .tgz .7z .rar": ("an archive", "Extract it, and name the table or directory in it"),
    ".png .jpg .jpeg .tif .tiff .pdf": ("a bitmap or document", "Name the maps or the table that it was made from"),
    ".tlbench": ("a model", "Apply it with `tlbench predict`"),
}
_FORMAT_BY_SUFFIX = {suffix: entry for suffixes, entry in _FORMATS.items() for suffix in suffixes.split()}
# The keys are a byte offset and the signature at that offset.
_FORMAT_BY_SIGNATURE = {
    (128, b"DICM"): _FORMAT_BY_SUFFIX[".dcm"],
    (0, b"\x89HDF"): _FORMAT_BY_SUFFIX[".h5"],
    (0, b"\x93NUMPY"): _FORMAT_BY_SUFFIX[".npy"],
    (0, b"\xff\xff\xff"): _FORMAT_BY_SUFFIX[".curv"],
    (0, b"MATLAB"): ("a MATLAB file with the wrong suffix", "Rename it to end in .mat"),
    (344, b"n+1\0"): ("a NIfTI image with the wrong suffix", "Rename it to end in .nii"),
    (0, b"PK\x03\x04"): _FORMAT_BY_SUFFIX[".zip"],
}


def _read_header_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES)
    except OSError:
        return b""


def _detect_format(path: Path) -> tuple[str, str] | None:
    """Return the name of the file's format and the suggested fix, by suffix or else by signature."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[suffix]
    header = _read_header_bytes(path)
    for (offset, signature), entry in _FORMAT_BY_SIGNATURE.items():
        if header.startswith(signature, offset):
            return entry
    return None


def describe_known_format(path: Path) -> str | None:
    """Return the error message for a recognised but unsupported format, or None for any other file."""
    entry = _detect_format(path)
    if entry is None:
        return None
    format_name, fix = entry
    return f"{path} is {format_name}; tlbench does not read it as data. {fix}."


def describe_unsupported_path(path: Path) -> str:
    """Return the error message for an existing file or directory that no loader claims."""
    if path.is_dir():
        return (
            f"{path} is a directory, but not a BIDS dataset. List its maps in a table with the columns path and label."
        )
    if message := describe_known_format(path):
        return message
    suffix_text = f"the suffix {path.suffix}" if path.suffix else "no suffix"
    return (
        f"No loader reads {path}, a file with {suffix_text}. "
        "Save it as CSV, NIfTI or .npz, or add a loader with --plugin. `tlbench datasets` lists the formats."
    )


def describe_unfetched_file(path: Path) -> str | None:
    """Return the error message for a DataLad or Git LFS pointer, or None for any other file."""
    if path.is_symlink() and not path.exists():
        return f"{path} is a broken link, as an unfetched DataLad file is. Fetch it with: datalad get {path}"
    header = _read_header_bytes(path)
    if header.startswith(b"/annex/objects/"):
        return f"{path} is a pointer to an unfetched DataLad file. Fetch it with: datalad get {path}"
    if header.startswith(b"version https://git-lfs"):
        return f"{path} is a pointer to an unfetched Git LFS file. Fetch it with: git lfs pull"
    return None


def require_fetched(*paths: Path | None) -> None:
    """Raise InputError if any of `paths` is a DataLad or Git LFS pointer. Entries that are None are skipped."""
    for path in filter(None, paths):
        if message := describe_unfetched_file(path):
            raise InputError(message)
