"""Kernel Fisher learners."""
