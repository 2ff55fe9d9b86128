"""Applies the privacy settings to source records, before they are stored."""
