"""Alert rules, and how a reading turns into an alert and a message."""
