"""`tlbench sources`."""

from tlbench.cli.commands import Json
from tlbench.cli.printing import print_json, run_workflow
from tlbench.workflows.configs import SourcesConfig


def run_sources_command(config: SourcesConfig, json: Json = False) -> None:
    """Test which sources help a target.

    Each source, and all together, is compared with the target alone, on the same folds.
    """
    from tlbench.reporting.terminal import print_section
    from tlbench.workflows.sources import run_sources

    result = run_workflow(run_sources, config)
    with print_json(result.to_json(), json):
        print_section(result.section())
