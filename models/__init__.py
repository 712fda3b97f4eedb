"""The recommendation algorithms, independent of Kafka, asyncio and files."""
