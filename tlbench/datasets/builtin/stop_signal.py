"""Real stop-signal maps: OpenfMRI ds007, ds008 and ds009 (PDDL), reduced to 453 loadings by cogspaces.

See Mensch et al., arXiv:1809.06035. There is one map per subject, experiment and condition.
"""

from dataclasses import dataclass

from tlbench.datasets.builtin import cogspaces, paper
from tlbench.datasets.dataset import Dataset
from tlbench.datasets.loader import Loader, LoadOptions

_LABEL_BY_CONDITION = {
    "successful_stop": "successful stop",
    "failed_stop": "failed stop",
    "unsuccessful_stop": "failed stop",
    "go": "go",
}
_DESCRIPTION = (
    "Each sample is the fMRI z-map of one subject and condition of a stop-signal experiment, reduced to its loadings "
    "on a dictionary of brain networks. Which of ds007's maps belong to A, B and C is inferred from their order."
)
_CREDIT = (
    f"OpenfMRI ds007 (Xue et al., 2008), ds008 (Aron et al., 2007) and ds009, all under the PDDL. {cogspaces.CREDIT}"
)
_EXPERIMENT_DESCRIPTIONS = {
    "A": "Stop signal with spoken pseudoword naming",
    "B": "Stop signal with spoken letter naming",
    "C": "Stop signal with manual response",
    "D": "Conditional stop signal, critical trials",
    "G": "Stop signal",
    "H": "Stop signal",
}
_TASKS = tuple(task for task in paper.TASKS if "E" not in task)


def _assign_experiment(study: str, subject: int, contrast: str, occurrence: int) -> str | None:
    """Return a map's experiment, or None to drop it. `occurrence` counts the subject's earlier maps of `contrast`."""
    if study == "ds007":  # The rows are in the order manual, letter, word; subject 9 has no letter task.
        experiments = "CA" if subject == 9 else "CBA"
        return experiments[occurrence]
    if study == "ds008" and subject == 8:  # This subject was withdrawn upstream.
        return None
    if study == "ds008":
        return "D" if "_critical_" in contrast else "G"
    return "H"


@dataclass
class StopSignalLoader(Loader):
    """Successful stops against `control_label`."""

    name: str
    summary: str = ""
    control_label: str = "failed stop"

    def load(self, source: str, options: LoadOptions) -> Dataset:
        X, samples = cogspaces.load_studies(cogspaces.STOP_SIGNAL_STUDIES, options.mirror)
        occurrences = samples.groupby(["study", "subject", "contrast"]).cumcount()
        samples["experiment"] = list(
            map(_assign_experiment, samples["study"], samples["subject"], samples["contrast"], occurrences)
        )
        conditions = samples["contrast"].str.replace(r"(_critical)?_vs_baseline$", "", regex=True)
        samples["label"] = conditions.map(_LABEL_BY_CONDITION)
        samples = samples[samples["label"].isin(["successful stop", self.control_label])]
        samples = samples.dropna().sort_values(["experiment", "subject", "label"])
        return Dataset(
            X[samples.index],
            samples[["label", "experiment", "study", "subject"]],
            self.name,
            _TASKS,
            description=_DESCRIPTION,
            credit=_CREDIT,
            experiment_descriptions=_EXPERIMENT_DESCRIPTIONS,
        )


LOADERS = (
    StopSignalLoader("stop-signal", "Real maps, successful against failed stop (3 MB download)"),
    StopSignalLoader("stop-vs-go", "Real maps, successful stop against go (the same download)", control_label="go"),
)
