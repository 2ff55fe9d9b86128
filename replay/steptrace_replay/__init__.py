"""Re-run a recorded task against mocked tools and models."""
