"""Builds catalog items from a catalog file, a category tree and the columns of an event file."""
