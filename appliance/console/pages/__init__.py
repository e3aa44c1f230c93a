"""A module per part of the console."""
