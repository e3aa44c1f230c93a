"""A route's `when`: a JMESPath expression on the body."""

import re
from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.lexer import Lexer

_BARE_LITERALS = {"true": "true", "false": "false", "null": "null", "none": "null"}


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        self._expression = jmespath.compile(text)

    @classmethod
    def parse(cls, written: object) -> "Condition":
        if not isinstance(written, str):
            raise ValueError("expected a JMESPath expression in a string")
        try:
            condition = cls(written)
        except (JMESPathError, RecursionError) as error:
            problem = str(error).splitlines()[0].removesuffix(", for expression:").rstrip(":")
            if number := re.search(r"[=<>]\s*(-?\d+(?:\.\d+)?)", written):
                problem = f"numbers go in backticks, as in `{number[1]}`"
            raise ValueError(f"{written!r} is not a JMESPath expression: {problem}") from None
        _refuse_mistaken_literals(written)
        for node in _nodes(condition._expression.parsed):
            if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
                raise ValueError(f"JMESPath has no function {node['value']}()")
        return condition

    def holds(self, document: object) -> bool:
        found = self._expression.search(document)
        # As in JMESPath itself, zero is true.
        return found is not None and found is not False and found not in ("", [], {})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Condition) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


def _nodes(node: Any) -> Iterator[Any]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)


def _refuse_mistaken_literals(text: str) -> None:
    """A bare `true` or a double-quoted word is a field name, so comparing with one matches the opposite."""
    tokens: list[Any] = list(Lexer().tokenize(text))
    kinds = ["start", *(token["type"] for token in tokens)]
    for before, token, after in zip(kinds, tokens, kinds[2:], strict=False):
        word = token["value"]
        if "dot" in (before, after):
            continue
        if token["type"] == "unquoted_identifier" and word.lower() in _BARE_LITERALS:
            raise ValueError(
                f"a bare {word} is a field name in JMESPath; write `{_BARE_LITERALS[word.lower()]}`"
            )
        if token["type"] == "quoted_identifier" and before in ("eq", "ne", "lt", "lte", "gt", "gte", "comma"):
            raise ValueError(f"\"{word}\" in double quotes is a field name in JMESPath; write '{word}'")
