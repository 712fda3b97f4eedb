"""Catalog entries, the category tree, and the definition of a recommendable item."""
