"""[reviews]: which pull requests the model reviews."""

from typing import Annotated, Literal

from msgspec import Meta

from appliance.config.values import Globs, Positive, Section

# From the gravest down.
Severity = Literal["high", "medium", "low"]


class Reviews(Section):
    resources: Globs
    # Paths to leave out, besides generated, vendored and lock files.
    ignore: Globs | None = None
    # The first of these that the base branch has is given to the model.
    guidance: tuple[str, ...] = (
        "REVIEW.md", ".github/REVIEW.md", ".github/copilot-instructions.md", "AGENTS.md", "CONTRIBUTING.md",
    )  # fmt: skip
    min_severity: Severity = "low"
    max_comments: Annotated[int, Meta(ge=1, le=50)] = 20
    max_calls: Annotated[int, Meta(ge=1, le=100)] = 8
    daily_tokens: Positive = 1_000_000
