"""The public message formats, and the validation that Kafka, HTTP and file input share."""
