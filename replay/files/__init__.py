"""Parses any supported file format into a DuckDB table of text columns."""
