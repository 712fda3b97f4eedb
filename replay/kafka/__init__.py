"""Produces datasets to Kafka, and reads published lists."""
