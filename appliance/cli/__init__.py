"""The command line: a client of the API, but for `serve` and what works on the data folder itself."""
