"""The service that wires steptrace together, and its doors: HTTP, command line, demo."""
