"""Candidate generators, the first stage of `models.pipeline`."""
