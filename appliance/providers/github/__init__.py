"""GitHub: its webhooks, their formats and its API."""
