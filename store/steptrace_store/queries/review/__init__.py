"""The queries of a review, each over both of its sides at once."""
