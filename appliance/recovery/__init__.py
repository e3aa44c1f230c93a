"""Getting back what was missed: redelivery, reconciliation, and the life of a GitHub App."""
