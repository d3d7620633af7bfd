"""The loader of a single image file that contains many maps."""

from pathlib import Path

import pandas as pd

from tlbench.datasets import ingestion
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions
from tlbench.exceptions import InputError
from tlbench.io.images.image_names import IMAGE_SUFFIXES, is_existing_image
from tlbench.io.tabular.reader import TABLE_SUFFIXES
from tlbench.io.tabular.sample_table import SampleTable, read_label_sheet


def _find_label_table(image_path: Path) -> Path | None:
    """Find a table with the same name as the image, apart from the suffix."""
    uncompressed_path = image_path.with_name(image_path.name.removesuffix(".gz"))
    for suffix in TABLE_SUFFIXES:
        path = uncompressed_path.with_suffix(suffix)
        if path.is_file():
            return path
    return None


class ImageLoader(Loader):
    name = "image"
    summary = "One NIfTI, CIFTI, GIFTI or AFNI file of many maps, with --labels TABLE or a table of the same name"
    suffixes = IMAGE_SUFFIXES
    selects = True

    def claims(self, source: str) -> bool:
        return is_existing_image(source, self.suffixes)

    def load(self, source: str, options: LoadOptions) -> Dataset:
        from tlbench.io.images.image_file import ImageFile
        from tlbench.io.images.matrix import read_volumes

        file = ImageFile(Path(source))
        table_path = Path(options.labels) if options.labels else _find_label_table(file.path)
        if table_path:
            table = SampleTable(read_label_sheet(table_path, options, file.map_count), options)
            if table.sheet.row_count != file.map_count:
                raise InputError(
                    f"{source} has {file.map_count} volumes, but {table_path} describes {table.sheet.row_count}."
                )
            samples, headers, left_out = table.describe_samples()
            ingestion.check_undeclared_subjects(table_path.name, samples, options, headers.values())
        elif options.for_model:
            samples = pd.DataFrame({"label": [None] * file.map_count})
            headers = {}
            left_out = {}
        else:
            raise InputError(
                f"{source} needs a table with a row for each of its {file.map_count} volumes. Name it with --labels."
            )
        X, space = read_volumes(file, samples.index.tolist(), options)
        if options.for_model:
            samples = samples.assign(path=source, volume=samples.index)
        return Dataset(X, samples, file.path.name, space=space, checked=True, headers=headers, left_out=left_out)
