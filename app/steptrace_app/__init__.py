"""The service that wires steptrace together, with its HTTP API, command line and demo."""
