"""Outline: webhooks, formats and API."""
