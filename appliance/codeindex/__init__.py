"""Search over the default branch of the repositories that the settings name."""
