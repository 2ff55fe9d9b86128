"""How commands print for people."""
