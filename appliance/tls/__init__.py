"""HTTPS: certificates from files or through ACME, and the connections that use them."""
