"""The part of the server that checks alert rules and delivers their messages."""
