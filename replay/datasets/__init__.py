"""Datasets: opened from a file, downloaded or generated."""
