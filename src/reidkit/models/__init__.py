"""Descriptors and a learner as one model."""
