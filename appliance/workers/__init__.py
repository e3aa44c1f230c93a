"""The loops that claim tasks, run them and judge their outcomes."""
