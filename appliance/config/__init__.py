"""The settings file: reading, checking, reloading and editing it."""
