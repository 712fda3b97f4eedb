"""Rebuilding a deployment, and the embedded broker."""
