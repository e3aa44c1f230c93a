"""A module per destination."""
