"""Native step events and scores, from any accepted spelling to their normal form."""
