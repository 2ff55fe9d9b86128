"""Why a task failed: suspects, from the task and from the successes that are like it."""
