"""GitLab: webhooks, formats and API."""
