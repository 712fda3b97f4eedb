"""Stores placements in Kafka, reads them from files, and creates their output topics."""
