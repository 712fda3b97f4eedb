"""Offline evaluation of the worker's sampler and engine on held-out events."""
