"""Deliveries and their tasks: accepting, claiming, finishing, replaying and forgetting them."""
