"""What `tlbench sweep` prints for several regions."""

import pandas as pd

from tlbench.cli.printing import print_written_files
from tlbench.reporting.terminal import print_table
from tlbench.utils.number_formatting import format_percent
from tlbench.workflows.regions import RegionsResult

_MAX_PRINTED_REGIONS = 30


def print_regions(result: RegionsResult) -> None:
    """Print a table of regions × methods for each task, and the notes."""
    for task, table in result.table.groupby("task", sort=False):
        print(f"Accuracy (%) of {task} on {result.title}; chance is {format_percent(table['chance'].iloc[0])}")
        _print_task_table(table)
        print(*(f"It is {text}." for text in table["trained_on"].unique()), sep="\n", end="\n\n")
    if "p_value" in result.table:
        print("P-values are corrected over the regions, for each method and task.")
    for note in result.notes:
        print(note)
    print_written_files(result.files)


def _print_task_table(table: pd.DataFrame) -> None:
    texts = table["accuracy"].map(format_percent)
    if "p_value" in table:
        texts += table["p_value"].map(" (p {:.3g})".format)
    cells = table.assign(text=texts).pivot_table("text", ["region", "features"], "method", "first", sort=False)
    if len(cells) > _MAX_PRINTED_REGIONS:
        print(f"The best {_MAX_PRINTED_REGIONS} of {len(cells)} regions, whose accuracies are optimistic:")
        cells = cells.loc[table.groupby("region")["accuracy"].max().nlargest(_MAX_PRINTED_REGIONS).index]
    rows = cells.fillna("–").reset_index().astype(str).to_numpy().tolist()
    print_table(["region", "features", *cells.columns], rows, right_aligned_columns=range(1, 2 + cells.shape[1]))
