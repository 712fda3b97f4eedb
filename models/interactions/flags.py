"""The bits of an interaction's `flags`. They are stored, so their values never change."""

EXCLUDED = 1
"""Never recommend the item to this user."""
DISLIKED = 2
"""The item stays in the user state, even in the reservoir, but is left out of the sample."""
RESERVOIR = 4
"""The item is in the user's reservoir."""
RECENT = 8
"""The item is among the user's newest."""
