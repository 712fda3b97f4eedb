"""NAME.catalog: how it is derived from its input topics, written and read."""
