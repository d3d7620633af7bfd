"""The loader of tables, whose rows contain features, image paths or VTC runs."""

from pathlib import Path

from tlbench.datasets import ingestion
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.datasets.samples import get_standard_name
from tlbench.exceptions import InputError
from tlbench.io.images.image_names import VTC_SUFFIXES, resolve_image_path
from tlbench.io.tabular.reader import TABLE_SUFFIXES
from tlbench.io.tabular.sample_table import SampleTable, read_sample_sheet
from tlbench.io.tabular.sheet import Sheet


def _find_vtc_column(sheet: Sheet) -> int | None:
    """Return the index of the column of VTC paths, which makes each row a run."""
    for index, name in enumerate(sheet.header):
        is_path_column = get_standard_name(name) == "path" or name.casefold() == "vtc"
        if is_path_column and any(cell.lower().endswith(VTC_SUFFIXES) for cell in sheet.get_strings(index)):
            return index
    return None


def _load_listed_images(table: SampleTable, options: LoadOptions) -> Dataset:
    from tlbench.io.images.matrix import read_images

    sheet = table.sheet
    samples, headers, left_out = table.describe_samples()
    ingestion.check_undeclared_subjects(sheet.path.name, samples, options, headers.values())
    paths = [
        resolve_image_path(sheet.path.parent, cell, sheet.format_location(row)) for row, cell in samples["path"].items()
    ]
    X, space = read_images(paths, options)
    return Dataset(X, samples, sheet.path.name, space=space, checked=True, headers=headers, left_out=left_out)


class TableLoader(Loader):
    name = "table"
    summary = "A row for each sample: label, experiment, subject, ..., and numeric features or the path of an image"
    suffixes = TABLE_SUFFIXES
    selects = True

    def load(self, source: str, options: LoadOptions) -> Dataset:
        sheet = read_sample_sheet(Path(source), options)
        if options.labels:
            raise InputError(f"--labels applies to a 4-D image; {source} is a table, which contains its labels.")
        vtc_column = _find_vtc_column(sheet)
        if vtc_column is not None and not options.features:
            from tlbench.io.loaders.vtc_runs import load_run_table

            return load_run_table(sheet, vtc_column, options)
        table = SampleTable(sheet, options)
        if "path" in table.role_indices and not options.features:
            return _load_listed_images(table, options)
        if options.mask:
            raise InputError(f"A mask needs images, and {source} has no 'path' column.")
        if "feature" in table.role_indices:
            table = table.pivot_to_wide()
        return table.build_feature_dataset()
