"""Pull request reviews by the team's own model."""
