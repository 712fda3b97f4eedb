"""Taxonomy profiles, relative distance filtering (RDF) over them, and the TPR recommender."""
