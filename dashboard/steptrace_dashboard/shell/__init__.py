"""What every page shares: the frame, routes, access and links."""
