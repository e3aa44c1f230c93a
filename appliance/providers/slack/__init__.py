"""Slack: webhooks, formats and API."""
