"""Metric learners. They see arrays, never files or images."""
