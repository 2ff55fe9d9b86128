"""Record what an LLM agent did, and why."""
