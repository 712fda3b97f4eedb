"""Route handlers. Their docstrings, and their response structs, are published as OpenAPI."""
