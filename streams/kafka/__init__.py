"""Kafka clients without Faust: connections, topics, offsets, producers and the manifest."""
