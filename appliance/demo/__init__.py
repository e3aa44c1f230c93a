"""A throwaway instance with made-up traffic."""
