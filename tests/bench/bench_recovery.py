"""Importing history from a stand-in for GitHub, which answers at once."""

from pathlib import Path

from tests.bench.report import figure
from tests.recovery.large_import import PULL_REQUESTS, RUNS, large_import


async def run(scratch: Path):
    found = await large_import(scratch / "data")
    figure(f"Import of {PULL_REQUESTS:,} pull requests and {RUNS:,} runs, killed once", found.seconds, "s")
    figure("  requests", found.requests)
    figure("  most memory in its first fifth", max(found.memory[: len(found.memory) // 5]), "MB")
    figure("  most memory in all", max(found.memory), "MB")
    figure("Requests for a repository in a pass with nothing new", found.quiet_requests, under=6)
