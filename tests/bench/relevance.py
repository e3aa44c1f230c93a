"""Scoring code search against labelled queries."""

import ast
import math
import statistics
import sysconfig
import tomllib
from pathlib import Path

SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
QUERIES = tomllib.loads(Path(__file__).with_name("code_queries.toml").read_text())


def spans_of(label):
    """Where a definition is. Python's parser says, so the chunker has no part in its own marks."""
    path, _, name = label.partition(":")
    nodes = ast.walk(ast.parse((SITE_PACKAGES / path).read_bytes()))
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    spans = [
        (path, node.lineno, node.end_lineno)
        for node in nodes
        if isinstance(node, kinds) and node.name == name
    ]
    assert spans, f"{label} is not there; are the locked versions installed?"
    return spans


def ndcg_at_10(hits, labels):
    """The first label is worth twice each other, and each counts once, at the first hit that overlaps it."""
    gains = {label: 1 if place else 2 for place, label in enumerate(labels)}
    ideal = sum(gain / math.log2(rank) for rank, gain in enumerate(gains.values(), 2))
    spans = [(label, *span) for label in labels for span in spans_of(label)]
    earned = 0
    for rank, hit in enumerate(hits[:10], 2):
        for label, path, start, end in spans:
            if (
                label in gains
                and hit["path"] == path
                and hit["start_line"] <= end
                and start <= hit["end_line"]
            ):
                earned += gains.pop(label) / math.log2(rank)
                break
    return earned / ideal


async def mean_ndcg(search, queries):
    return statistics.mean([ndcg_at_10(await search(query), labels) for query, labels in queries.items()])
