"""What went wrong in a task, found without a model."""
