"""Telling people: sending alerts through Apprise, their history, and the watch on Hookstead itself."""
