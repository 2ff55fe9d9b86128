"""The pytest plugin. It is a package of its own so that loading it imports nothing else of ours."""
