"""Keeps a worker's model current with the topics that define it."""
