"""The HTTP and gRPC endpoints."""
