"""The model providers' formats."""
