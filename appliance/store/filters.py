"""Building a WHERE clause whose values are all parameters."""

from collections.abc import Iterable
from typing import Any, Self

from appliance.model.scope import Scope, Sight
from appliance.store.rows import json_list

_GLOB_TO_LIKE = str.maketrans({"*": "%", "?": "_", "%": r"\%", "_": r"\_", "\\": "\\\\"})


class Where:
    def __init__(self) -> None:
        self._terms: list[str] = []
        self.values: list[Any] = []

    def __str__(self) -> str:
        return " AND ".join(self._terms) or "true"

    def add(self, term: str, *values: object) -> Self:
        self._terms.append(f"({term})")
        self.values += values
        return self

    def given(self, term: str, value: object) -> Self:
        """Add a term with one parameter, unless there is no value for it."""
        return self if value is None else self.add(term, value)

    def one_of(self, column: str, values: Iterable[object] | None) -> Self:
        if values is None:
            return self
        return self.add(f"{column} IN (SELECT value FROM json_each(?))", json_list(values))

    def globs(self, column: str, globs: Iterable[str] | None) -> Self:
        """The column fits any of the globs, in any letter case. None leaves it unfiltered."""
        if globs is None:
            return self
        patterns = [glob.strip().translate(_GLOB_TO_LIKE) for glob in globs]
        return self.add(
            " OR ".join([rf"coalesce({column}, '') LIKE ? ESCAPE '\'"] * len(patterns)) or "false", *patterns
        )

    def any_of(self, choices: Iterable["Where"]) -> Self:
        choices = list(choices)
        values = (value for choice in choices for value in choice.values)
        return self.add(" OR ".join(f"({choice})" for choice in choices) or "false", *values)

    def within(self, scope: Scope) -> Self:
        """For tables with `source` and `resource` columns."""
        return self.one_of("source", scope.sources).globs("resource", scope.resources)

    def covered_by(self, sight: Sight) -> Self:
        """The row's source and resource are followed by a workspace that the caller sees."""
        if sight.workspaces is None:
            return self
        return self.any_of(Where().within(scope) for scope in sight.workspaces.values())
