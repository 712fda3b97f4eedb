"""From input records to updated user state."""
