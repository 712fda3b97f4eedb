"""Kafka, Faust and the web server."""
