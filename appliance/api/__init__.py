"""The JSON API. Thin: it calls the features and holds no SQL."""
