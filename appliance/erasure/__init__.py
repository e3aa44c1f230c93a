"""Erasing a person, or what only a removed workspace held."""
