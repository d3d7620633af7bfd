"""What `tlbench sweep` prints."""

from collections.abc import Callable, Sequence

from tlbench.cli.printing import print_ui_command
from tlbench.datasets.dataset import format_dataset_name
from tlbench.exceptions import format_list
from tlbench.reporting.score_tables import NOISE_BEATS_CHANCE, build_score_tables
from tlbench.reporting.sections import build_matrix_sections
from tlbench.reporting.terminal import LEGEND, print_cells, print_section, print_table
from tlbench.tracking.sweep_groups import group_sweeps
from tlbench.utils.number_formatting import format_interval, format_mean_std, format_p_value, format_percent
from tlbench.workflows.sweep_result import SweepResult

Columns = dict[str, Callable[[SweepResult], str]]


def print_results(results: Sequence[SweepResult], mlflow_experiment: str) -> None:
    """Print the tables of scores, then what was trained on and how."""
    _print_scores(results)
    _print_pooled_scores(results)
    _print_tests(results)
    _print_matrices(results)
    _print_sentences(results, lambda result: [f"{result.trained_on}."])
    _print_sentences(results, lambda result: [f"protocol {result.protocol}: {result.metadata.protocol_reason}."])
    _print_sentences(results, lambda result: result.notes)
    print("`accuracy` is for held-out rows adapted to together, ± std over repeats; `alone` for one row at a time.")
    if any(result.null_accuracy is not None for result in results):
        print(f"{NOISE_BEATS_CHANCE} --permutations gives your own null level.")
    for description in dict.fromkeys(filter(None, (result.metadata.shuffle_description for result in results))):
        print(f"Labels were shuffled {description}.")
    if reused_count := sum(result.reused for result in results):
        print(f"Reused from MLflow: {reused_count} of {len(results)}. --rerun recomputes.")
    print_ui_command(mlflow_experiment)


def _print_result_table(
    title: str, results: Sequence[SweepResult], number_columns: Columns, text_columns: Columns | None = None
) -> None:
    """Print a row for each result. A column without any value is omitted."""
    if not results:
        return
    key_columns: Columns = {"method": lambda result: result.metadata.variant, "task": lambda result: result.task}
    columns = key_columns | number_columns | (text_columns or {})
    cells = {header: list(map(format_cell, results)) for header, format_cell in columns.items()}
    cells = {header: texts for header, texts in cells.items() if any(texts)}
    number_indices = [index for index, header in enumerate(cells) if header in number_columns]
    print(title)
    print_table(list(cells), zip(*cells.values()), right_aligned_columns=number_indices)
    print()


def _print_scores(results: Sequence[SweepResult]) -> None:
    columns: Columns = {
        "accuracy": lambda result: format_mean_std(result.accuracy, result.accuracy_std),
        "95% interval": lambda result: format_interval(*result.interval),
        "alone": lambda result: format_percent(result.accuracy_alone),
        "chance": lambda result: format_percent(result.chance),
        "confounds": lambda result: format_percent(result.confound_accuracy),
        "on noise": lambda result: format_percent(result.null_accuracy),
    }
    title = f"Accuracy (%) on {format_dataset_name(results[0].dataset, results[0].simulated)}"
    _print_result_table(title, results, columns, {"protocol": lambda result: result.protocol})


def _print_pooled_scores(results: Sequence[SweepResult]) -> None:
    pooled_scores = {result.metadata.variant: result.pooled for result in results if result.pooled}
    if not pooled_scores:
        return
    rows = [
        (variant, format_percent(pooled.accuracy), format_interval(*pooled.interval), format_percent(pooled.chance))
        for variant, pooled in pooled_scores.items()
    ]
    print("Pooled over the targets (%)")
    print_table(("method", "accuracy", "95% interval", "chance"), rows, right_aligned_columns=(1, 2, 3))
    print()


def _print_estimates(title: str, results: Sequence[SweepResult], metric: str, header: str) -> None:
    columns: Columns = {
        header: lambda result: format_percent(result.metrics[metric]),
        "95% interval": lambda result: format_interval(
            result.metrics[f"{metric}_low"], result.metrics[f"{metric}_high"]
        ),
        "p": lambda result: format_p_value(result.metrics[f"{metric}_p_value"]),
    }
    _print_result_table(title, [result for result in results if metric in result.metrics], columns)


def _print_tests(results: Sequence[SweepResult]) -> None:
    title = "Points above what the site and covariates reach without any feature"
    _print_estimates(title, results, "above_confounds", "difference")
    _print_estimates(
        "Forced choice (%) between two of a subject's rows; chance is 50", results, "forced_choice", "right"
    )
    columns: Columns = {
        "shuffled (%)": lambda result: format_percent(result.metrics["permutation_mean"]),
        "p": lambda result: f"{result.p_value:.3g}",
    }
    tested_results = [result for result in results if result.p_value is not None]
    _print_result_table("Permutation test of decodability, not of the benefit of transfer", tested_results, columns)


def _print_matrices(results: Sequence[SweepResult]) -> None:
    """Print sources × targets for each method and, for several methods and tasks, methods × tasks."""
    for variant in dict.fromkeys(result.metadata.variant for result in results):
        scores = {result.task: result.accuracy for result in results if result.metadata.variant == variant}
        for section in build_matrix_sections(variant, scores):
            print_section(section)
    if len({result.method for result in results}) < 2 or len({result.task for result in results}) < 2:
        return
    for group in group_sweeps(result.run for result in results):
        print(f"Accuracy (%) on {group.title}\n")
        for table in build_score_tables(group):
            print_cells(*table.build_cells())
            if table.note:
                print(table.note)
    print(LEGEND, end="\n\n")


def _print_sentences(results: Sequence[SweepResult], get_sentences: Callable[[SweepResult], Sequence[str]]) -> None:
    """Print each sentence once, after the tasks and methods that it applies to unless that is all of them."""
    results_by_sentence: dict[str, list[SweepResult]] = {}
    for result in results:
        for sentence in get_sentences(result):
            results_by_sentence.setdefault(sentence, []).append(result)
    task_count = len({result.task for result in results})
    for sentence, matches in results_by_sentence.items():
        tasks = dict.fromkeys(result.task for result in matches)
        scope = list(tasks) if len(tasks) < task_count else []
        if len(matches) < sum(result.task in tasks for result in results):
            scope += dict.fromkeys(result.method for result in matches)
        print(f"{format_list(scope, 20)}: {sentence}" if scope else sentence[0].upper() + sentence[1:])
