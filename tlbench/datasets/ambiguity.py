"""The error for input that has several valid readings, with the options that choose between them."""

import shlex
from collections.abc import Mapping, Sequence

from tlbench.exceptions import InputError

OptionValues = Sequence[tuple[str, str]]
"""Pairs of an option's name and its value."""


class AmbiguousInputError(InputError):
    """An ambiguity in the input that only the user can resolve.

    `answers` maps each possible reading to the options that select it. They add to the options already passed.
    """

    def __init__(self, problem: str, answers: Mapping[str, OptionValues] | None = None) -> None:
        self.problem = problem
        self.answers = answers or {}
        lines = [problem]
        for reading, option_values in self.answers.items():
            arguments = " ".join(f"--{option} {shlex.quote(value)}" for option, value in option_values)
            lines.append(f"  {reading}: {arguments}")
        super().__init__("\n".join(lines))

    def to_python_error(self, current_options: Mapping[str, Sequence[str]]) -> "AmbiguousInputError":
        """Return the same error with its answers as calls of `Dataset.with_options` that extend `current_options`."""
        lines = [self.problem]
        for reading, option_values in self.answers.items():
            options = {option: list(values) for option, values in current_options.items() if values}
            for option, value in option_values:
                options.setdefault(option, []).append(value)
            arguments = ", ".join(f"{option}={values!r}" for option, values in options.items())
            lines.append(f"  {reading}: data.with_options({arguments})")
        return AmbiguousInputError("\n".join(lines))
