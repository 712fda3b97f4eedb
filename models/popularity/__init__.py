"""Time-decayed popularity and trends."""
