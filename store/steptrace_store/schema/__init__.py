"""Tables, migrations, and the SQL functions that engines spell differently."""
