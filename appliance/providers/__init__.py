"""A module or folder per sender: all that knows its formats and its API."""
