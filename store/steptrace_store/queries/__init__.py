"""The reads behind lists, outlines, figures, spend and the review."""
