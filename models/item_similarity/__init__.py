"""Item-based collaborative filtering (IBCF)."""
