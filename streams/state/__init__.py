"""The state of assigned partitions, and how it is restored and committed."""
