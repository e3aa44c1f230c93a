"""Backups of the database, settings and secrets, and bringing one back."""
