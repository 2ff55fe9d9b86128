"""From steps to a task: merging, the outcome, prices, the summary and the diagnosis."""
