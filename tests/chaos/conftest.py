from tests.pipeline.cluster import cluster  # noqa: F401
