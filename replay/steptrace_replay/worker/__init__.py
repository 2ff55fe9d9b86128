"""All that runs in the agent's process."""
