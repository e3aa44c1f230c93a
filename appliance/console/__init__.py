"""The web console: pages over the features. Thin, like the API, and with no SQL."""
