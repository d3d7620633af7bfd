"""Write the reference pages: cli.md from the commands' options, and api.md from the docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import typer

import tlbench
from tlbench.cli.app import COMMANDS, app
from tlbench.cli.commands import list_cli_options
from tlbench.utils.options import OptionSet

NOTICE = "<!-- Written by docs/generate.py. Edit the source, and run that script. -->"

API_NAMES = {
    "Data": "load_dataset save_dataset Dataset LoadOptions",
    "Evaluation": "sweep benchmark sources regions searchlight sensitivity learning_curve local_cluster",
    "Comparisons and reports": "compare comparisons report",
    "Final models": "fit Model",
    "Results": "SweepResult Pooled EvaluationResult EvaluationMetadata BenchmarkResult SourcesResult RegionsResult "
    "RegionResult SearchlightResult Curve Comparison FitResult Bootstrap",
    "Estimators": "AdaptiveRLS RLS SVM DISVM TCA SSTCA JDA MIDA SMIDA MEDA",
    "Plugins": "pipeline check_method SklearnClassifier SklearnTransformer SklearnStep Part Method ClassifierMethod "
    "EmbeddingMethod KernelMethod Step Rows Labels Linear Loader",
    "Errors": "TlbenchError InputError SweepsFailed",
}
API = {title: [getattr(tlbench, name) for name in names.split()] for title, names in API_NAMES.items()}
PUBLIC_OBJECTS = [item for items in API.values() for item in items]


def format_link(heading: str) -> str:
    return f"[{heading}](#{heading.lower().replace(' ', '-')})"


def format_option_row(option: Any) -> str:
    if option.param_type_name == "argument":
        usage = (option.metavar or option.name).upper()
    elif option.is_flag:
        usage = " / ".join(option.opts + option.secondary_opts)
    else:
        usage = f"{option.opts[0]} {option.metavar}"
    if option.required:
        default = "required"
    elif isinstance(option.show_default, str):
        default = option.show_default
    else:
        default = "" if option.default is False or option.default in (None, []) else f"`{option.default}`"
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{usage}`", option.help or "", default)) + " |"


def format_option_table(rows: list[str]) -> list[str]:
    return ["\n".join(["| Option | Meaning | Default |", "|---|---|---|", *rows])] if rows else []


def group_option_rows(name: str, command: Any) -> dict[str, dict[str, str]]:
    """Map each group of a command's options to their flags and table rows. Ungrouped options are under ""."""
    config = inspect.signature(COMMANDS[name]).parameters.get("config")
    groups = {field.name: field.option.group for field in list_cli_options(config.annotation)} if config else {}
    rows: dict[str, dict[str, str]] = {"": {}}
    for option in sorted(command.params, key=lambda option: option.param_type_name != "argument"):
        rows.setdefault(groups.get(option.name, ""), {})[option.opts[0]] = format_option_row(option)
    return rows


def build_cli_page() -> str:
    commands = typer.main.get_command(app).commands
    rows_by_command = {name: group_option_rows(name, command) for name, command in commands.items()}
    shared_rows: dict[str, dict[str, str]] = {}
    for groups in rows_by_command.values():
        for title in filter(None, groups):
            for flag, row in groups[title].items():
                shared_rows.setdefault(title, {}).setdefault(flag, row)

    parts = ["# CLI reference", NOTICE, "`tlbench --version` shows the version, and every command takes `--help`."]
    parts.append("The commands are " + ", ".join(map(format_link, commands)) + ".")
    for name, command in commands.items():
        groups = rows_by_command[name]
        command_rows = list(groups.pop("").values())
        references = []
        for title, rows in groups.items():
            command_rows += [row for flag, row in rows.items() if row != shared_rows[title][flag]]
            is_complete = rows.keys() == shared_rows[title].keys()
            references += [format_link(title)] if is_complete else [f"`{flag}`" for flag in rows]
        parts += [f"## {name}", inspect.cleandoc(command.help), *format_option_table(command_rows)]
        if references:
            parts.append(f"Shared options: {', '.join(references)}.")
    parts.append("## Shared options")
    for title, rows in shared_rows.items():
        parts += [f"### {title}", *format_option_table(list(rows.values()))]
    return "\n\n".join(parts) + "\n"


def iterate_members(owner: Any) -> Iterator[tuple[str, Any]]:
    """Yield a class's public methods and properties, apart from those that it inherits from another public class."""
    if not inspect.isclass(owner):
        return
    for name in dict.fromkeys(name for base in owner.__mro__ for name in vars(base) if not name.startswith("_")):
        defining_class = next(base for base in owner.__mro__ if name in vars(base))
        is_inherited = any(defining_class in base.__mro__ for base in owner.__mro__[1:] if base in PUBLIC_OBJECTS)
        member = getattr(owner, name, None)
        function = member.fget if isinstance(member, property) else getattr(member, "func", member)
        module = getattr(function, "__module__", "")
        if (
            inspect.isroutine(function)
            and module.startswith("tlbench")
            and not is_inherited
            and defining_class is not OptionSet
        ):
            yield name, member


def is_property(member: Any) -> bool:
    return isinstance(member, property | cached_property)


def parse_sections(documented: Any) -> dict[str, str]:
    """Split a numpydoc docstring into sections. The text before the first has the title ""."""
    summary, *rest = re.split(r"^([\w ]+)\n-{3,}\n", inspect.cleandoc(documented.__doc__ or ""), flags=re.MULTILINE)
    return {title: text.strip() for title, text in zip(["", *rest[::2]], [summary, *rest[1::2]])}


def parse_entries(section: str) -> Iterator[tuple[str, str, str]]:
    """Yield the names, the type and the description of each entry."""
    for header, body in re.findall(r"^(\S.*)((?:\n +.*)*)", section, re.MULTILINE):
        names, _, type_name = header.partition(" : ")
        yield names, type_name, " ".join(body.split())


def format_signature(function: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def format_entry(names: str, type_name: str, description: str) -> str:
    line = f"- `{names}` ({type_name})" if type_name else f"- `{names}`"
    return f"{line}: {description}" if description else line


def format_docstring(documented: Any) -> Iterator[str]:
    for title, text in parse_sections(documented).items():
        if not title:
            yield text
        elif title == "Examples":
            yield f"```pycon\n{text}\n```"
        else:
            yield "\n".join([f"{title}:", "", *(format_entry(*entry) for entry in parse_entries(text))])


def build_api_page() -> str:
    parts = ["# Python API", NOTICE]
    parts.append(
        "Every name here is imported from `tlbench`. The examples assume `import tlbench`, and their data is\n"
        "simulated. [Estimators](estimators.md) and [Writing a plugin](plugins.md) show how the classes work\n"
        "together, and the latter the decorator `hookimpl`."
    )
    index_lines = [
        f"- {title}: " + ", ".join(format_link(item.__name__) for item in items) for title, items in API.items()
    ]
    parts.append("\n".join(index_lines))
    for title, items in API.items():
        parts.append(f"## {title}")
        for item in items:
            parts.append(f"### {item.__name__}")
            if "Parameters" in parse_sections(item):
                call = textwrap.fill(f"tlbench.{item.__name__}{format_signature(item)}", 110, subsequent_indent="    ")
                parts.append(f"```\n{call}\n```")
            if bases := [base.__name__ for base in getattr(item, "__mro__", ())[1:] if base in PUBLIC_OBJECTS]:
                parts.append(f"Inherits from {format_link(bases[0])}.")
            parts += format_docstring(item)
            for name, member in iterate_members(item):
                parts.append(f"**`{item.__name__}.{name}{'' if is_property(member) else format_signature(member)}`**")
                parts += format_docstring(member)
    return "\n\n".join(parts) + "\n"


PAGES = {"cli.md": build_cli_page, "api.md": build_api_page}

if __name__ == "__main__":
    for file_name, build_page in PAGES.items():
        Path(__file__).with_name(file_name).write_text(build_page(), encoding="utf-8")
