"""Makes the steps of one task agree: each call once, with all that is known about it."""
