"""Hookstead: a webhook appliance for small teams."""

__version__ = "0.1.0"
