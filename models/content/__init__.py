"""Item similarity from titles, text attributes and categories, for items with few events."""
