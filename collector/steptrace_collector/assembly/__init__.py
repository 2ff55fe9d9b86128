"""Source records to tasks: linking, reconciling and assembling."""
