"""The palette, text escaping and file output that all figures share."""

from pathlib import Path
from typing import TYPE_CHECKING

from tlbench.exceptions import InputError
from tlbench.utils.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which is distinguishable with colour-vision deficiency. Series also differ in marker.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX*"
FIGURE_FORMATS = ("png", "pdf", "svg")


def escape_label(text: str) -> str:
    """Escape user text, so that Matplotlib neither parses `$` as mathtext nor hides a label that starts with `_`."""
    escaped_text = text.replace("$", r"\$")
    if text.startswith("_"):
        return "\N{ZERO WIDTH SPACE}" + escaped_text
    return escaped_text


def check_figure_suffix(path: Path) -> None:
    if path.suffix.lower()[1:] not in FIGURE_FORMATS:
        raise InputError(f"Cannot save a figure as {path}: the name must end in .png, .pdf or .svg.")


def save_figure(figure: "Figure", path: Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150, bbox_inches="tight")
