"""Gitea and Forgejo: webhooks, formats and API."""
