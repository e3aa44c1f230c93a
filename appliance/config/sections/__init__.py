"""A module per table of the settings file."""
