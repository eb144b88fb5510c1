"""Distances, exact top-k and re-ranking."""
