"""Stripe: webhooks, formats and API."""
