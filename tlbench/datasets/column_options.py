"""The options of `Dataset.with_options`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tlbench.datasets.interfaces import Pairs
from tlbench.datasets.roles import format_column_option, parse_covariate_kinds
from tlbench.exceptions import check_known_names
from tlbench.utils.options import to_strings

_KEYWORDS = ("column", "covariate", "features", "missing", "keep")


@dataclass(frozen=True)
class ColumnOptions:
    """The `IngestionOptions` of a dataset in memory. The fields mean the same as those of `LoadOptions`."""

    column: Pairs = ()
    covariate: Pairs = ()
    features: Sequence[str] = ()
    missing: Sequence[str] = ()
    keep: Sequence[str] = ()

    # A dataset in memory has no description file and is not read for a model, so these keep their defaults.
    columns: Mapping[str, str] = field(default_factory=dict)
    conditions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    covariates: Mapping[str, str] = field(default_factory=dict)
    for_model: None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate the names of `keywords`, and convert their values."""
        check_known_names("option", keywords, _KEYWORDS)
        return cls(
            column=keywords.get("column", ()),
            covariate=keywords.get("covariate", ()),
            features=to_strings(keywords.get("features")),
            missing=to_strings(keywords.get("missing")),
            keep=to_strings(keywords.get("keep")),
        )

    def format_values(self) -> dict[str, Sequence[str]]:
        """Return the values of each keyword as texts that can be passed again."""
        return {
            "column": format_column_option(self.column),
            "covariate": [f"{name}={kind}".rstrip("=") for name, kind in parse_covariate_kinds(self.covariate).items()],
            "features": self.features,
            "missing": self.missing,
            "keep": self.keep,
        }
