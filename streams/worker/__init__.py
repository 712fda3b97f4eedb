"""Composes the other packages into a running worker."""
