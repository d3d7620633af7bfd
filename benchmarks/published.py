"""All twelve Office-Caltech tasks through the CLI, against Table 2 of Wang et al. (2018)."""

from itertools import permutations

import numpy as np

from benchmarks.timing import run_cli, start_table, use_temporary_directory

TASKS = [f"{source}->{target}" for source, target in permutations("CAWD", 2)]
_PUBLISHED_ACCURACIES = {
    "knn": (23.7, 25.8, 25.5, 26.0, 29.8, 25.5, 19.9, 23.0, 59.2, 26.3, 28.5, 63.4),
    "tca": (45.6, 39.3, 45.9, 42.0, 40.0, 35.7, 31.5, 30.5, 91.1, 33.0, 32.8, 87.5),
    "jda": (43.1, 39.3, 49.0, 40.9, 38.0, 42.0, 33.0, 29.8, 92.4, 31.2, 33.4, 89.2),
    "meda": (56.5, 53.9, 50.3, 43.9, 53.2, 45.9, 34.0, 42.7, 88.5, 34.9, 41.2, 87.5),
}
PUBLISHED = {method: dict(zip(TASKS, values)) for method, values in _PUBLISHED_ACCURACIES.items()}
_SUBSPACE_OPTIONS = "--set dim=30 --set mu=1 --set normalize=true --set classifier=knn"
_METHOD_OPTIONS = {
    "knn": "",
    "tca": _SUBSPACE_OPTIONS,
    "jda": _SUBSPACE_OPTIONS,
    "meda": "--set kernel=rbf --set dim=20 --set lam=10 --set eta=0.1 --set rho=1",
}
COMMANDS = {
    method: f"sweep --dataset office-caltech --protocol unsupervised --repeats 1 --method {method} {options}"
    for method, options in _METHOD_OPTIONS.items()
}


def run_section():
    print_row = start_table("Office-Caltech, accuracy (%)", "", *(task.replace("->", "→") for task in TASKS), "mean")
    mismatched_methods = []
    with use_temporary_directory():
        for method, command in COMMANDS.items():
            accuracies = 100 * np.array(run_cli(*command.split(), "--task", "paper", "--json").accuracies)
            published = np.array(_PUBLISHED_ACCURACIES[method])
            for name, values in ((f"`{method}`", accuracies), ("published", published)):
                print_row(name, *(f"{value:.1f}" for value in (*values, values.mean())))
            if method == "meda":
                is_mismatch = abs(accuracies.mean() - published.mean()) > 0.5
            else:
                is_mismatch = abs(accuracies - published).max() > 0.3
            if is_mismatch:
                mismatched_methods.append(method)
    if mismatched_methods:
        raise SystemExit(f"Accuracies differ from the published ones for: {', '.join(mismatched_methods)}")
