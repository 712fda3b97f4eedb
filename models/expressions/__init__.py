"""Filters and boosts: SQL expressions that are evaluated with NumPy. See docs/expressions.md."""
