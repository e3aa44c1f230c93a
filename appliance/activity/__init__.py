"""The state of CI and pull requests, kept from the events about them."""
