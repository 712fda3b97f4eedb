"""Reads event and catalog files, replays them into Kafka, and evaluates models on them."""
