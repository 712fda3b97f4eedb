"""Reads and validates event files."""
