"""The machine that Hookstead runs on: systemd, installing, and looking for trouble."""
