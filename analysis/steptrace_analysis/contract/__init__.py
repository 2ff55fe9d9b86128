"""The ``Service``, with its shapes, its errors and the search language."""
