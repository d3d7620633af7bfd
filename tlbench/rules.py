"""Validation rules for parameter values, shared by the estimators, the methods and plugins."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from tlbench.exceptions import InputError


class Rule(NamedTuple):
    """A predicate on a parameter's value, and a description of the valid values for error messages."""

    expected: str
    accepts: Callable[[Any], bool]

    def check(self, name: str, value: object) -> None:
        """Raise `InputError` if `value` is not valid for the parameter `name`."""
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.expected}, not {value!r}.")


def is_number(value: object) -> bool:
    """Return whether `value` is a real number other than a bool."""
    return isinstance(value, Real) and not isinstance(value, bool)


def one_of(*choices: object) -> Rule:
    """Return a rule that accepts exactly `choices`."""
    return Rule(" or ".join(str(choice).lower() for choice in choices), lambda value: value in choices)


def at_least(minimum: int) -> Rule:
    """Return a rule that accepts integers from `minimum` up."""
    return Rule(
        f"an integer of at least {minimum}",
        lambda value: is_number(value) and isinstance(value, Integral) and int(value) >= minimum,
    )


def either(first: Rule, second: Rule) -> Rule:
    """Return a rule that accepts the values of `first` and those of `second`."""
    return Rule(f"{first.expected} or {second.expected}", lambda value: first.accepts(value) or second.accepts(value))


NUMBER = Rule("a number", lambda value: is_number(value) and not math.isnan(value))
PENALTY = Rule("a positive number (inf is the hard margin)", lambda value: is_number(value) and value > 0)
POSITIVE = Rule("a positive number", lambda value: is_number(value) and 0 < value < math.inf)
NON_NEGATIVE = Rule("zero or a positive number", lambda value: is_number(value) and 0 <= value < math.inf)
FRACTION = Rule("a number from 0 to 1", lambda value: is_number(value) and 0 <= value <= 1)
COUNT = at_least(1)
SWITCH = one_of(True, False)
SOLVER = one_of("active-set", "cvxopt")

SUBSPACE = {
    "dim": COUNT,
    "passes": COUNT,
    "mu": POSITIVE,
    "eta": POSITIVE,
    "lam": NON_NEGATIVE,
    "rho": NON_NEGATIVE,
    "label_weight": NON_NEGATIVE,
    "normalize": SWITCH,
    "augment": SWITCH,
    "kernel": one_of("linear", "rbf"),
}
