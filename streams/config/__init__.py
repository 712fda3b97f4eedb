"""A worker's settings."""
