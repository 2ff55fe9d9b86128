"""Recording the spans of model clients and frameworks, through OpenTelemetry."""
