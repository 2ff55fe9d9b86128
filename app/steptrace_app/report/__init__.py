"""A review and its bill as a document."""
