"""Tables, migrations, writes and queries: the only package that knows SQL or an engine."""
