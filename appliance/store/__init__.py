"""The SQLite file: one writer, a pool of readers, and migrations."""
