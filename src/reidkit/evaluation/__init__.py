"""Scores, protocols and the papers' experiments."""
