"""The ranking pipeline, which runs the generators and the ranking stages."""
