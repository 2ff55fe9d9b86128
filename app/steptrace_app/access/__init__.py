"""Who may reach the server, and what they may do."""
