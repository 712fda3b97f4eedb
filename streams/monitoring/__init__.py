"""A deployment's status, lag and faults, and waiting for it."""
