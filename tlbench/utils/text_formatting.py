"""English plurals, counts and lists for messages and reports."""

import re
from collections.abc import Iterable


def pluralize(noun: str) -> str:
    if re.search("[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "ch", "sh")) else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else pluralize(noun)}"


def join_with_and(items: Iterable[str]) -> str:
    """Join `items` as "a, b and c"."""
    *leading_items, last_item = items
    if not leading_items:
        return last_item
    return f"{', '.join(leading_items)} and {last_item}"
