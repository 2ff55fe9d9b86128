"""Takes events from the agent's thread to the collector: the queue, the spool and the transport."""
