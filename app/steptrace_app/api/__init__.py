"""The HTTP and gRPC doors."""
