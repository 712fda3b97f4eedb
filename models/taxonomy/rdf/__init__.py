"""Nearest-user search: relative distance filtering (RDF) in two variants, and a full scan."""
