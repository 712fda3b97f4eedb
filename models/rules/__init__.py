"""A query's rules: its placement, filters and boost, and their caches."""
