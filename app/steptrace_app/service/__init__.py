"""The service interface, implemented on a database and over HTTP."""
