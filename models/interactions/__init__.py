"""Users' interactions, reservoir sampling and the store of all samples."""
