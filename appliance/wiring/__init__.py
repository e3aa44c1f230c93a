"""A module per feature, which builds its parts and connects them to the core."""
